// The header, and the view that the address names: `#view=turn&scope=alice`.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { duplicatesView } from "./duplicates.js";
import { healthView } from "./health.js";
import { memoriesView } from "./memories.js";
import { pickScope } from "./scopes.js";
import { empty, Region } from "./states.js";
import { turnView } from "./turn.js";

// `build(scope)` gives `{ element, show }`. `show`, if there is one, is called each time the view appears.
const VIEWS = new Map([
  ["memories", { title: "Memories", build: memoriesView }],
  ["turn", { title: "Try a turn", build: turnView }],
  ["duplicates", { title: "Duplicates", build: duplicatesView }],
  ["health", { title: "Health", build: healthView }],
]);

function address(view, scope) {
  return `#${new URLSearchParams(scope ? { view, scope } : { view })}`;
}

export function shell(signOut) {
  const scopeName = h("bdi");
  const tabs = h("nav", { "aria-label": "Views" });
  const links = new Map([...VIEWS].map(([name, { title }]) => [name, h("a", title)]));
  const content = new Region();
  const built = new Map(); // A view keeps its input until the scope changes.
  let view, scope;

  async function chooseScope() {
    const chosen = await pickScope();
    if (chosen) location.hash = address(view, chosen);
  }

  async function openFirstScope(signal) {
    const [first] = (await get("scopes", { limit: 1 }, signal)).scopes;
    if (first) location.replace(address(view, first));
    const hint =
      "A scope appears here with its first memory. Store one with `recallq remember`, or start here.";
    return first ? [] : empty("Nothing is remembered yet", hint, button("Name a scope", chooseScope));
  }

  function follow() {
    const named = new URLSearchParams(location.hash.slice(1));
    if (named.get("scope") !== scope) built.clear();
    scope = named.get("scope");
    view = VIEWS.has(named.get("view")) ? named.get("view") : "memories";
    document.title = `${VIEWS.get(view).title} · recallq`;
    fill(scopeName, scope || "none");
    for (const [name, link] of links) {
      link.href = address(name, scope);
      link.ariaCurrent = name === view ? "page" : null;
    }
    if (!scope && view !== "health") return content.load("Reading the scopes…", openFirstScope);
    if (!built.has(view)) built.set(view, VIEWS.get(view).build(scope));
    content.show(built.get(view).element);
    built.get(view).show?.();
  }

  fill(tabs, [...links.values()]);
  window.addEventListener("hashchange", follow);
  queueMicrotask(follow); // once these elements are in the page
  return [
    h(
      "header.top",
      h("h1.brand", h("img", { src: "inspector/icon.svg", alt: "" }), h("span", "recallq")),
      button([h("span.note", "Scope"), scopeName], chooseScope, { kind: "scope", "aria-haspopup": "dialog" }),
      tabs,
      button("Sign out", signOut, { kind: "quiet" }),
    ),
    h("main", content.element),
  ];
}
