// Unsaved edits. They outlast a visit to another tab of the console, with the revision that they were made on.

import { hasOwnPrior } from "../settings.js";

const drafts = new Map();

addEventListener("beforeunload", (event) => {
  if ([...drafts.values()].some(({ edits }) => edits.size)) event.preventDefault();
});

/**
 * The draft of a live revision. It calls `onchange` at each edit.
 *
 * Its `policy` is the revision that saving must still find live, which is older than `live` if someone got in first.
 */
export function draftOf(live, onchange) {
  if (!drafts.get(live.name)?.edits.size) drafts.set(live.name, { edits: new Map(), note: "" });
  const state = drafts.get(live.name);
  state.base ??= live;
  const saved = { ...live, prior: hasOwnPrior(live) ? live.prior : null };
  return {
    policy: { ...live, revision: state.base.revision },
    get note() {
      return state.note;
    },
    set note(text) {
      state.note = text;
    },
    isChanged: () => state.edits.size > 0,
    has: (key) => state.edits.has(key),
    value: (key) => (state.edits.has(key) ? state.edits.get(key) : saved[key]),
    patch: () => Object.fromEntries(state.edits),
    set(key, value) {
      if (JSON.stringify(value) === JSON.stringify(saved[key])) state.edits.delete(key);
      else state.edits.set(key, value);
      onchange();
    },
    /** Moves the edits onto whichever revision is live when the editor next opens. */
    rebase() {
      state.base = null;
    },
    discard: () => drafts.delete(live.name),
  };
}
