// Moving between pages, and ending what a page started.

let visit = new AbortController();

/** Ends the visit to the page that is showing, and gives the signal of the next. */
export function beginVisit() {
  visit.abort();
  visit = new AbortController();
  return visit.signal;
}

/** Aborts when the user leaves the page that is now showing. */
export const currentVisit = () => visit.signal;

let pendingMessage = null;

/** Shows `path` afresh, even if it is showing already, with `message` above it. */
export function go(path, message = null) {
  pendingMessage = message;
  if (location.hash === `#/${path}`) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = `#/${path}`;
}

/** What follows "#/". */
export const currentAddress = () => location.hash.slice(2);

export const reload = (message) => go(currentAddress(), message);

/** The message that `go` was given, once. */
export function takeMessage() {
  const message = pendingMessage;
  pendingMessage = null;
  return message;
}
