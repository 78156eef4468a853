// The frame around a policy's tabs.

import { get, session } from "../api.js";
import { h } from "../dom.js";
import { editorTab } from "../editor/editor.js";
import { sentence } from "../format.js";
import { queueTab } from "../labelling/queue.js";
import { badge, heading, link } from "../widgets.js";
import { backtestTab } from "./backtest.js";
import { historyTab } from "./history.js";
import { monitorTab } from "./monitor.js";
import { revisionsTab } from "./revisions.js";
import { scoreFileTab } from "./score-file.js";
import { tryTab } from "./try.js";

const TABS = {
  "": { title: "Costs", build: editorTab },
  try: { title: "Try a record", build: tryTab },
  score: { title: "Score a file", build: scoreFileTab },
  backtest: { title: "Backtest", build: backtestTab },
  monitor: { title: "Monitor", build: monitorTab },
  labels: { title: "Label rows", build: queueTab },
  history: { title: "History", build: historyTab },
  revisions: { title: "Revisions", build: revisionsTab },
};

export async function policyPage(name, tab = "") {
  const policy = await get(`policies/${name}`);
  const version = await get(`models/${policy.model}/versions/${policy.version}`);
  const isHidden = { labels: session.isLimited(), history: !version.history };
  const offeredTabs = Object.keys(TABS).filter((path) => !isHidden[path]);
  const tabs = offeredTabs.map((path) => {
    const href = path === "" ? `#/policies/${name}` : `#/policies/${name}/${path}`;
    return h("a", { href, "aria-current": path === tab && "page" }, TABS[path].title);
  });
  const model = link(`models/${policy.model}/${policy.version}`, `${policy.model} v${policy.version}`);
  return [
    heading(
      [name, " ", badge(`revision ${policy.revision} is live`, "good")],
      [`${sentence(policy.summary)}. Model: `, model],
    ),
    h("nav.tabs", { "aria-label": "This policy" }, tabs),
    await TABS[tab].build(policy, version),
  ];
}
