// Answers each request on stdin with onnxruntime-web: node worker.mjs node|chromium

import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { answer } from "./answer.mjs";
import { openPage, require } from "./browser.mjs";

const ort = require("onnxruntime-web");
const reply = (value) => console.log(`\nreply ${JSON.stringify(value)}`);
const clocks = [() => performance.now(), () => (process.cpuUsage().user + process.cpuUsage().system) / 1000];
let folder, browser, page;

function locate(path) {
  if (path.startsWith("/model/")) return join(folder, path.slice("/model/".length));
  if (path.startsWith("/ort")) return join(dirname(require.resolve("onnxruntime-web")), path);
  return join(dirname(fileURLToPath(import.meta.url)), path);
}

async function inPage(request) {
  const read = async (name) => new Uint8Array(await (await fetch(`/model/${name}`, { cache: "no-store" })).arrayBuffer());
  return (await import("/answer.mjs")).answer(await import("/ort.wasm.min.mjs"), request, read);
}

if (process.argv[2] === "chromium") {
  // Only an isolated page has a clock fine enough to time a small model.
  const isolated = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
  ({ browser, page } = await openPage(locate, "/answer.mjs", isolated));
}
reply({ version: ort.env.versions.web });
for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  folder = dirname(request.model);
  const read = (name) => readFile(join(folder, name));
  reply(await (page ? page.evaluate(inPage, request) : answer(ort, request, read, clocks)));
}
await browser?.close();
