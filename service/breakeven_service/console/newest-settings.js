// What a model's next version would inherit.

import { get, list } from "./api.js";

/** The training settings of a model's newest version. A new model has none. */
export async function newestSettings(model) {
  const models = await list("models");
  const version = models.find(({ name }) => name === model)?.latest_version;
  if (!version) return {};
  const { settings } = await get(`models/${model}/versions/${version}`);
  return settings;
}
