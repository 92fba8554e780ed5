// Headless Chromium, and a local server for it. The packages are those of samples/web.

import { once } from "node:events";
import { createReadStream, existsSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { delimiter, extname, join } from "node:path";

export const require = createRequire(new URL("../../samples/web/", import.meta.url));

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };

// `locate` turns the path of a URL into the path of a file.
export async function openPage(locate, start, headers = {}, gpu = ["--disable-gpu"]) {
  const server = createServer((request, response) => {
    const path = locate(new URL(request.url, "http://localhost").pathname);
    if (!existsSync(path)) return response.writeHead(404).end();
    const type = TYPES[extname(path)] ?? "application/octet-stream";
    createReadStream(path).pipe(response.writeHead(200, { "Content-Type": type, ...headers }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const browser = await require("playwright-core").chromium.launch({
    executablePath: process.env.CHROMIUM ?? onPath.find(existsSync),
    args: [...gpu, "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  });
  const page = await browser.newPage({ viewport: { width: 760, height: 420 } });
  await page.goto(`http://127.0.0.1:${server.address().port}${start}`);
  return { browser, page };
}
