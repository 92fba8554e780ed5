// Calls a regressor and a classifier that take strings.

import { Prices } from "./Prices.js";
import { Sizes } from "./Sizes.js";

export async function main(): Promise<string[]> {
  const [prices, sizes] = [await Prices.load("Prices.onnx"), await Sizes.load("Sizes.onnx")];
  const price = async (area: number, town: string) => String((await prices.predict({ area, town })).y.data[0]);
  const { size, odds } = await sizes.predict({ area: 60, town: "Zürich" });
  const refusal = await price(1, "Paris").catch((error: Error) => error.message);
  return [await price(50.1, "Zürich"), await price(50.10000000000001, "Zürich"), size, odds.large!.toFixed(12), refusal];
}
