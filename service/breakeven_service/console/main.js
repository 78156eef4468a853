// Shows the page that the address names, under the header.

import { get, session } from "./api.js";
import { fill, h } from "./dom.js";
import { author } from "./format.js";
import { beginVisit, currentAddress, reload, takeMessage } from "./navigation.js";
import { scoreOnlyPage } from "./pages/score-file.js";
import { signInPage } from "./pages/sign-in.js";
import { findRoute } from "./routes.js";
import { button, empty, linkButton, notice } from "./widgets.js";

const SECTION_TITLES = { datasets: "Data", models: "Models", policies: "Policies" };

const main = document.querySelector("main");

/** The page at `address`, or one that says why it cannot be shown. */
async function buildPage(address) {
  try {
    session.caller ??= await get("caller");
    const route = findRoute(address);
    showHeader(route?.section);
    if (!session.can("read")) return scoreOnlyPage();
    if (!route) return empty("There is no such page", "Check the address.", linkButton("", "Go to the policies"));
    return await route.build();
  } catch (error) {
    if (error.status === 401) {
      const wasRefused = session.hasKey();
      session.forget();
      showHeader();
      return signInPage(wasRefused);
    }
    if (error.status === 404) return empty("Not found", error.message, linkButton("", "Go to the policies"));
    return empty(
      "This page could not be shown",
      error.message,
      button("Try again", () => reload()),
    );
  }
}

function visibleSections() {
  if (!session.caller || !session.can("read")) return [];
  return session.isLimited() ? ["policies"] : Object.keys(SECTION_TITLES);
}

function signOut() {
  session.forget();
  location.reload();
}

function showHeader(currentSection) {
  const { caller } = session;
  const links = visibleSections().map((section) =>
    h("a", { href: `#/${section}`, "aria-current": section === currentSection && "page" }, SECTION_TITLES[section]),
  );
  fill(document.querySelector("#sections"), links);
  fill(
    document.querySelector("#account"),
    h("a", { href: "docs" }, "API"),
    caller?.has_key && [
      h("span.hint", { title: `Scopes: ${caller.scopes.join(", ")}` }, author(caller.name)),
      button("Sign out", signOut),
    ],
  );
}

/** Shows the current address. After a move from another page, the view and the focus go to its top. */
async function show({ isFirstPage }) {
  const visit = beginVisit();
  const message = takeMessage();
  main.ariaBusy = "true";
  const content = await buildPage(currentAddress());
  if (visit.aborted) return;
  fill(main, message && notice("good", message), content);
  main.ariaBusy = "false";
  document.title = [main.querySelector("h1, h2")?.textContent, "Breakeven"].join(" · ");
  if (!isFirstPage) scrollTo(0, 0);
  const toFocus = main.querySelector("[autofocus]") ?? (isFirstPage ? null : main);
  toFocus?.focus({ preventScroll: true });
}

document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", () => show({ isFirstPage: false }));
addEventListener("key-refused", () => {
  session.caller = null;
  show({ isFirstPage: false });
});
show({ isFirstPage: true });
