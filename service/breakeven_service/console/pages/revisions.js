// A policy's revisions, newest first, and rolling back to one.

import { list, session } from "../api.js";
import { differences, writePolicy } from "../changes.js";
import { h } from "../dom.js";
import { byline, sentence } from "../format.js";
import { reload } from "../navigation.js";
import { settingName } from "../settings.js";
import { badge, button, disclosure, field, form } from "../widgets.js";

const REVISIONS_AT_A_TIME = 25;

export async function revisionsTab(policy) {
  const revisions = await list(`policies/${policy.name}/revisions`);
  const notYetShown = revisions.toReversed();
  const entries = h("ol.revisions");
  const more = button("Show earlier revisions", showMore);
  function showMore() {
    for (const revision of notYetShown.splice(0, REVISIONS_AT_A_TIME)) {
      entries.append(entry(policy, revision, revision === revisions[0]));
    }
    more.hidden = notYetShown.length === 0;
  }
  showMore();
  return [entries, h("div", more)];
}

function entry(policy, revision, isFirst) {
  const isLive = revision.revision === policy.revision;
  return h(
    "li.card",
    h(
      "div.row",
      h("h2", `Revision ${revision.revision}`),
      isLive && badge("live", "good"),
      h("span.hint", byline(revision)),
    ),
    revision.note && h("blockquote", revision.note),
    differences(revision.changes, { isFirst }),
    h("p.hint", `${sentence(revision.summary)}.`),
    !isLive && session.can("write") && rollbackForm(policy, revision.revision),
  );
}

function rollbackForm(policy, revision) {
  const note = h("input", { maxlength: 2000 });
  const includeLogSettings = h("input", { type: "checkbox" });
  const rollBack = () =>
    writePolicy(policy, {
      method: "POST",
      path: "/rollback",
      body: { revision, note: note.value || null, include_log_settings: includeLogSettings.checked },
      staleAction: "Show the newest revisions",
      onSaved: (saved) => reload(describeRollback(saved, revision)),
    });
  const hint = "It holds from the next request, as a new revision. No revision is lost.";
  const logChoice = h(
    "label.check",
    includeLogSettings,
    "Also roll back whether decisions and records are stored, and which outcomes are assumed",
  );
  return disclosure(
    "Roll back to this",
    form(`Roll back to revision ${revision}`, rollBack, field("Why?", note, hint), logChoice),
  );
}

function describeRollback(saved, revision) {
  const done = `Revision ${saved.revision} is live, with the model and costs of revision ${revision}.`;
  const kept = saved.warning_details.find((warning) => warning.code === "settings_kept");
  return kept ? `${done} Not rolled back: ${kept.parts.settings.map(settingName).join("; ")}.` : done;
}
