// How a readable rule is shown, on any page.

import { h } from "../dom.js";

export const ruleText = (text) => h("span.rule", text);
