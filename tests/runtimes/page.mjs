// Gives a picture to a page, and prints what it shows: node page.mjs FOLDER PICTURE SCREENSHOT

import { join } from "node:path";
import { openPage } from "./browser.mjs";

const [folder, picture, screenshot] = process.argv.slice(2);
const { browser, page } = await openPage((path) => join(folder, path), "/index.html");
try {
  await page.waitForFunction(() => document.querySelector("input").onchange);
  await page.locator("input").setInputFiles(picture);
  const output = page.locator("output").filter({ hasText: /./ });
  await output.waitFor({ timeout: 120_000 });
  await page.screenshot({ path: screenshot });
  console.log(await output.innerText());
} finally {
  await browser.close();
}
