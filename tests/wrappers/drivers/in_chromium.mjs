// Prints the lines that a folder's main.js gives in Chromium: node in_chromium.mjs FOLDER

import { join } from "node:path";
import { openPage } from "../../runtimes/browser.mjs";

const { browser, page } = await openPage((path) => join(process.argv[2], decodeURIComponent(path)), "/index.html");
try {
  console.log((await page.evaluate(async () => (await import("/main.js")).main())).join("\n"));
} finally {
  await browser.close();
}
