// Searching for one fact or skill in order to do something with it.

import { ask } from "./api.js";
import { NOTHING } from "./changes.js";
import { closed, openDialog } from "./dialogs.js";
import { button, form, h } from "./dom.js";
import { identifier, opener } from "./rows.js";
import { Region } from "./states.js";

const SUCCESSORS = 6;
// With the reranker, a search leaves out the facts if only a skill answers it, and the other way round.
const EVERYTHING = { unrestricted: true, rerank: false };

/** A search box. `options()` gives the search's scope and options, and `render` shows its result. */
export function finder(label, options, render) {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label });
  const results = new Region();

  function search(query = input.value.trim()) {
    if (!query) return results.show();
    const find = async (signal) =>
      render(await ask("search", { ...options(), ...EVERYTHING, query }, signal));
    results.load("Searching…", find, "search");
  }

  input.oninput = () => input.value || search();
  return { element: h("div.finder", form("", search, input), results.element), search };
}

/** Resolves to the id of the fact that replaces this one, to NOTHING, or to "" if the user cancels. */
export async function pickSuccessor(scope, fact) {
  const choice = (other) => {
    const link = opener(other, () => dialog.close(other.id));
    link.append(h("span.note", identifier(other.id)));
    return h("li", link);
  };
  // The fact matches its own text so well that the results hold no other. The candidates do.
  const render = ({ explain }) => {
    const others = explain.filter((other) => other.id !== fact.id).slice(0, SUCCESSORS);
    return others.length ? h("ul.choices", others.map(choice)) : h("p.note", "No other fact was found.");
  };
  const { element, search } = finder(
    "Search for the newer fact",
    () => ({ scope, kinds: ["fact"], explain: true }),
    render,
  );
  const dialog = openDialog(
    ".picker",
    "Retire this fact",
    h("h2", "Which fact replaces it?"),
    h("p.note", "A retired fact is kept and can be restored, but is never selected."),
    element,
    h(
      "footer",
      button("Cancel", () => dialog.close()),
      button("Nothing replaces it", () => dialog.close(NOTHING)),
    ),
  );
  search(fact.text);
  await closed(dialog);
  return dialog.returnValue;
}
