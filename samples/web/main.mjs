// node main.mjs TOKEN...

import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";
import { generate, load } from "./generate.mjs";

const session = await load(ort, (path) => readFile(new URL(path, import.meta.url)));
console.log((await generate(ort, session, process.argv.slice(2).map(Number), 8)).join(" "));
