// Builds elements. A string always becomes a text node, so nothing that a user typed is parsed as HTML.

/**
 * Makes an element. `tag` may carry classes, as in "p.hint". `properties` may be left out; one that starts with "on" is
 * a listener, and one that is false or null is not set. The children are as for `fill`.
 */
export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  const hasProperties = properties?.constructor === Object;
  if (!hasProperties) return fill(element, properties, children);
  for (const [key, value] of Object.entries(properties)) {
    if (value === false || value == null) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Arrays are flattened; null, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;

/** Has the browser save `blob` as a file. */
export function download(blob, name) {
  const address = URL.createObjectURL(blob);
  h("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}
