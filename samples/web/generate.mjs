// Greedy decoding with a converted, stateful model. The page and the Node script both use this.

// `read` gives the bytes of a file, by its path from this folder.
export async function load(ort, read) {
  // The report of `mil2onnx convert --json` lists the model, then each part of its data.
  const report = JSON.parse(new TextDecoder().decode(await read("model.json")));
  const [model, ...parts] = report.files.map((file) => file.split(/[\\/]/).at(-1));
  const externalData = await Promise.all(parts.map(async (path) => ({ path, data: await read(`model/${path}`) })));
  return ort.InferenceSession.create(await read(`model/${model}`), { externalData });
}

// Feeds the prompt, then the likeliest token each time. Returns the `count` tokens that follow the prompt.
export async function generate(ort, session, prompt, count) {
  const state = {};
  for (const { name, shape } of session.inputMetadata) {
    if (session.outputNames.includes(`${name}_out`)) {
      state[name] = new ort.Tensor("float32", new Float32Array(shape.reduce((a, b) => a * b, 1)), shape);
    }
  }
  const tokens = [...prompt];
  for (let position = 0; tokens.length < prompt.length + count; position++) {
    const outputs = await session.run({
      token: new ort.Tensor("int32", [tokens[position]], [1, 1]),
      position: new ort.Tensor("int32", [position], [1]),
      ...state,
    });
    for (const name in state) state[name] = outputs[`${name}_out`];
    const logits = outputs.logits.data;
    if (position === tokens.length - 1) tokens.push(logits.indexOf(Math.max(...logits)));
  }
  return tokens.slice(prompt.length);
}
