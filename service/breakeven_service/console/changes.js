// Changing a policy: showing what differs, and the two refusals that a user can answer.

import { call, get, ifUnchanged } from "./api.js";
import { h } from "./dom.js";
import { byline } from "./format.js";
import { reload } from "./navigation.js";
import { settingName, settingValue } from "./settings.js";
import { attempt, bulletList, button, notice } from "./widgets.js";

/** A list of the settings that a revision changed, with their old and new values. */
export function differences(changes, { isFirst = false } = {}) {
  const rows = Object.entries(changes).map(([key, { from, to }]) => [
    h("dt", settingName(key)),
    h("dd", !isFirst && [h("del", settingValue(key, from)), h("span", "→")], h("ins", settingValue(key, to))),
  ]);
  return rows.length ? h("dl.differences", rows) : h("p.hint", "No setting differs from the revision before.");
}

/**
 * Sends a change, which holds only if `policy` is still the live revision, and calls `onSaved` with the new one.
 * If it is refused, this resolves to a notice with a button: `staleAction` names the one that calls `onStale`.
 */
export async function writePolicy(policy, request, query = {}) {
  const { method, path = "", body, onSaved, onStale = reload, staleAction } = request;
  try {
    onSaved(await call(method, `policies/${policy.name}${path}`, body, { headers: ifUnchanged(policy), query }));
    return null;
  } catch (error) {
    if (error.status === 412) {
      const action = button(staleAction, () => onStale());
      return staleNotice(policy, action);
    }
    if (error.code !== "new_fields") throw error;
    const output = h("div");
    const insist = () => attempt(output, () => writePolicy(policy, request, { accept_new_fields: true }));
    return notice(
      "warn",
      h("strong", "Not saved: the systems that call this policy must change first."),
      bulletList(error.errors.map((fault) => fault.detail)),
      button("They send these already: go ahead", insist),
      output,
    );
  }
}

async function staleNotice(policy, action) {
  const newest = await get(`policies/${policy.name}`);
  const unseenChanges = newest.revision - policy.revision;
  return notice(
    "bad",
    h("strong", "Not saved: someone changed this policy while you had it open."),
    h("p", `Revision ${newest.revision} was saved on ${byline(newest)}.`, newest.note && ` “${newest.note}”`),
    differences(newest.changes),
    unseenChanges > 1 && h("p", `That is the last of ${unseenChanges} changes; “Revisions” has them all.`),
    action,
  );
}
