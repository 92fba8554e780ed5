// Answers each request on stdin with onnxruntime-web: node worker.mjs node|chromium [webgpu]

import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { answer } from "./answer.mjs";
import { openPage, require } from "./browser.mjs";

const ort = require("onnxruntime-web");
const reply = (value) => console.log(`\nreply ${JSON.stringify(value)}`);
const clocks = [() => performance.now(), () => (process.cpuUsage().user + process.cpuUsage().system) / 1000];
const [host, provider = "wasm"] = process.argv.slice(2);
// WebGPU in software, which is slow enough for the watchdog to take it for a hang.
const SWIFTSHADER = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-gpu-watchdog"];
let folder, browser, page;

function locate(path) {
  if (path.startsWith("/model/")) return join(folder, path.slice("/model/".length));
  if (path.startsWith("/ort")) return join(dirname(require.resolve("onnxruntime-web")), path);
  return join(dirname(fileURLToPath(import.meta.url)), path);
}

async function inPage(request) {
  const read = async (name) => new Uint8Array(await (await fetch(`/model/${name}`, { cache: "no-store" })).arrayBuffer());
  return (await import("/answer.mjs")).answer(await import(`/ort.${request.provider}.min.mjs`), request, read);
}

if (host === "chromium") {
  // Only an isolated page has a clock fine enough to time a small model.
  const isolated = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
  ({ browser, page } = await openPage(locate, "/answer.mjs", isolated, provider === "webgpu" ? SWIFTSHADER : undefined));
}
reply({ version: ort.env.versions.web });
for await (const line of createInterface({ input: process.stdin })) {
  const request = { ...JSON.parse(line), provider };
  folder = dirname(request.model);
  const read = (name) => readFile(join(folder, name));
  const answered = await (page ? page.evaluate(inPage, request) : answer(ort, request, read, clocks));
  if (answered.error) await page?.reload(); // a failure can leave the runtime unusable for the next model
  reply(answered);
}
await browser?.close();
