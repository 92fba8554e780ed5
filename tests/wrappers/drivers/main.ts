// Calls each generated class. `models.py` has the lines that it must give.

import { Classifier } from "./Classifier.js";
import { Decoder } from "./Decoder.js";
import { type Box, Detector } from "./Detector.js";
import { Halves } from "./Halves.js";
import { Odd } from "./Odd.js";
import { Style } from "./Style.js";
import { StyleBytes } from "./StyleBytes.js";

function picture(width: number, height: number): ImageData {
  const made = new ImageData(width, height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      made.data.set([(7 * x + 3 * y) % 100, (x * x + y) % 256, (x * y) % 200, x + y === 3 ? 51 : 255], 4 * (y * width + x));
    }
  }
  return made;
}

export async function main(): Promise<string[]> {
  const lines: string[] = [];
  const show = (name: string, numbers: ArrayLike<number>) => lines.push([name, ...Array.from(numbers)].join(" "));
  const flat = (boxes: Box[]) => boxes.flatMap((box) => [box.label.length, box.confidence, box.left, box.top, box.width, box.height]);
  const fails = (call: Promise<unknown>) => call.catch((error: Error) => lines.push(`error ${error.message}`));
  const image = picture(61, 47);

  const classifier = await Classifier.load("models/Classifier.onnx");
  const { classLabel, classLabel_probs } = await classifier.predict({ image });
  show("label", classLabel.split("").map((unit) => unit.charCodeAt(0)));
  show("probabilities", ["class", classLabel, "__proto__"].map((label) => classLabel_probs[label]!));

  const detector = await Detector.load("models/Detector.onnx");
  show("boxes", flat((await detector.predict({ image })).boxes));
  show("surer", flat((await detector.predict({ image, confidenceThreshold: 0.5 })).boxes));
  show("none", flat((await detector.predict({ image, confidenceThreshold: 0.99 })).boxes));

  const [style, bytes] = [await Style.load("models/Style.onnx"), await StyleBytes.load("models/StyleBytes.onnx")];
  show("style", (await style.predict({ image: picture(8, 8) })).stylized.data);
  show("bytes", (await bytes.predict({ image })).stylized.data);

  const decoders = { logits: await Decoder.load("models/Decoder.onnx?version=1/2"), halves: await Halves.load("models/Halves.onnx") };
  for (const [name, model] of Object.entries(decoders)) {
    const state = model.makeState();
    await model.predict({ token: 7, position: 0 }, state);
    await model.predict({ token: 61, position: 1 }, state);
    show(name, (await model.predict({ token: 23, position: 2 }, state)).logits.data);
  }

  const odd = await Odd.load("models/Odd.onnx");
  const plain = { class: Float32Array.of(1, 2, 3), state: 2 };
  show("ways", (await odd.predict(plain))["3 */ ways"].data);
  show("default", (await odd.predict(plain)).outputs.data);
  show("given", (await odd.predict({ ...plain, 'my "bias"': Float32Array.of(-1, 3) })).outputs.data);

  await fails(style.predict({ image }));
  await fails(odd.predict({ ...plain, class: new Float32Array(5) }));
  await fails(odd.predict({ ...plain, 'my "bias"': new Float32Array(1) }));
  for (const model of [classifier, detector, style, bytes, odd, ...Object.values(decoders)]) await model.release();
  return lines;
}
