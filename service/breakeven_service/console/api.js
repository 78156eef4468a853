// The HTTP API. The key travels in a header and lives in this tab alone, so another site's request carries nothing.

const KEY_ITEM = "breakeven-key";

/** An error that the API answered with, or the lack of an answer. */
export class Problem extends Error {
  constructor({ status, code, detail, cause, parts, errors }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.cause = cause;
    this.parts = parts ?? {};
    this.errors = errors ?? [];
  }
}

/** Who is signed in. */
export const session = {
  caller: null,
  can: (scope) => session.caller.scopes.includes(scope),
  isLimited: () => session.caller.policies !== null,
  hasKey: () => sessionStorage.getItem(KEY_ITEM) !== null,
  async signIn(key) {
    session.caller = await (await send("GET", "caller", { key })).json();
    sessionStorage.setItem(KEY_ITEM, key);
  },
  forget() {
    sessionStorage.removeItem(KEY_ITEM);
    session.caller = null;
  },
};

/** Sends a request, and resolves to its response or throws a Problem. Empty values of `query` are left out. */
export async function send(
  method,
  path,
  { body, query = {}, headers = {}, key = sessionStorage.getItem(KEY_ITEM) } = {},
) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const request = new Request(`v1/${path}${search.size ? "?" : ""}${search}`, {
    method,
    body,
    cache: "no-store",
    headers: key ? { ...headers, Authorization: `Bearer ${key}` } : headers,
  });
  const response = await fetch(request).catch(() => {
    throw new Problem({ detail: "The server did not answer. Check that it is running, then try again." });
  });
  if (response.ok) return response;
  const fallback = { status: response.status, detail: `The server answered ${response.status}. Try again shortly.` };
  const problem = new Problem(await response.json().catch(() => fallback));
  if (response.status === 401 && session.caller) dispatchEvent(new Event("key-refused"));
  throw problem;
}

/** Sends `body`, if there is one, as JSON, and resolves to the JSON answer. */
export async function call(method, path, body, { query, headers } = {}) {
  const request = { query, headers };
  if (body) {
    request.body = JSON.stringify(body);
    request.headers = { ...headers, "Content-Type": "application/json" };
  }
  const response = await send(method, path, request);
  return response.json();
}

export const get = (path, query) => call("GET", path, undefined, { query });

/** Every item of a list. */
export async function list(path) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(path, { limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}

/** The header that makes a write fail unless `policy` is still the live revision. */
export const ifUnchanged = (policy) => ({ "If-Match": `"${policy.revision}"` });
