// Runs one request in onnxruntime-web. Node and the browser both import this.

const ARRAYS = {
  float64: Float64Array, float32: Float32Array, float16: Uint16Array, bool: Uint8Array,
  int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array,
};

function unpack(ort, { type, dims, data }) {
  if (type === "string") return new ort.Tensor(type, data, dims);
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  return new ort.Tensor(type, new ARRAYS[type](bytes.buffer), dims);
}

function pack({ type, dims, data }) {
  if (type === "string") return { type, dims, data };
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return { type, dims, data: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) };
}

const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v)]));

// A GPU without fp16 shaders, such as SwiftShader, stops at the nodes that handle fp16 inputs and outputs. So those
// are left to the CPU, one by one. Each of the `clocks` gives milliseconds.
export async function answer(ort, request, read, clocks = [() => performance.now()]) {
  const provider = { name: request.provider, forceCpuNodeNames: [] };
  for (;;) {
    const answered = await attempt(ort, provider, request, read, clocks);
    const node = answered.error?.match(/Name:'(.*?)'.* requires f16/)?.[1];
    if (!node || provider.forceCpuNodeNames.includes(node)) return answered;
    provider.forceCpuNodeNames.push(node);
  }
}

async function attempt(ort, provider, request, read, clocks) {
  ort.env.wasm.numThreads = 1;
  let session;
  try {
    const externalData = await Promise.all(request.data.map(async (path) => ({ path, data: await read(path) })));
    const options = { executionProviders: [provider], externalData, logSeverityLevel: 4 };
    session = await ort.InferenceSession.create(await read("model.onnx"), options);
    const feeds = request.feeds.map((one) => mapValues(one, (tensor) => unpack(ort, tensor)));
    const outputs = [];
    for (const one of feeds) outputs.push(mapValues(await session.run(one), pack));
    const times = [];
    for (let run = 0; run < request.timed_runs; run++) {
      const started = clocks.map((clock) => clock());
      await session.run(feeds.at(-1));
      times.push(...clocks.map((clock, index) => (clock() - started[index]) / 1000));
    }
    // A clock can only overstate the work done, so the least reading counts.
    return { outputs, seconds: times.length ? Math.min(...times) : 0 };
  } catch (error) {
    return { error: String(error) };
  } finally {
    await session?.release();
  }
}
