// Moving between pages, and ending what a page started.

let visit = new AbortController();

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

export const reload = (message) => go(location.hash.slice(2), message);

export function takeMessage() {
  const message = pendingMessage;
  pendingMessage = null;
  return message;
}
