// Types a prompt into the sample page and prints what it shows: node page.mjs FOLDER PROMPT SCREENSHOT

import { join } from "node:path";
import { openPage } from "./browser.mjs";

const [folder, prompt, screenshot] = process.argv.slice(2);
const { browser, page } = await openPage((path) => join(folder, path), "/index.html");
try {
  const status = page.getByRole("status").last();
  const settled = (words) => status.filter({ hasText: words }).waitFor({ timeout: 300_000 });
  await settled(/Ready|Failed/);
  if ((await status.textContent()) === "Ready") {
    await page.getByLabel("Prompt").fill(prompt);
    await page.getByRole("button", { name: "Generate" }).click();
    await settled(/tokens in|Failed/);
  }
  await page.screenshot({ path: screenshot });
  console.log((await page.locator("output").innerText()) || (await status.innerText()));
} finally {
  await browser.close();
}
