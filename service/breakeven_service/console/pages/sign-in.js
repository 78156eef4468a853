// The page that asks for a key.

import { session } from "../api.js";
import { h } from "../dom.js";
import { reload } from "../navigation.js";
import { card, field, form, notice } from "../widgets.js";

export function signInPage(wasRefused) {
  const key = h("input", { type: "password", required: true, autofocus: true, pattern: "[ -~]+", autocomplete: "off" });
  async function signIn() {
    await session.signIn(key.value.trim());
    reload();
  }
  const help = ["No key yet? On the server, run ", h("code", "breakeven keys create NAME --scope admin")];
  return h(
    "div.narrow",
    card(
      null,
      null,
      h("h1", "Sign in"),
      wasRefused && notice("warn", "Your key is no longer accepted. Sign in with another."),
      form("Sign in", signIn, field("API key", key, "It stays in this tab until you close it or sign out.")),
      h("p.hint", help),
    ),
  );
}
