// Searching for one fact or skill in order to do something with it.

import { ask } from "./api.js";
import { NOTHING } from "./changes.js";
import { closed, openDialog } from "./dialogs.js";
import { button, form, h } from "./dom.js";
import { day } from "./format.js";
import { opener } from "./rows.js";
import { Region } from "./states.js";

const SHOWN = 5;
const NEAREST = { unrestricted: true, rerank: false }; // The reranker would keep only what answers the query.

/** A search box. `options()` gives the search's scope and kinds, and `render` shows the memories found. */
export function finder(label, options, render) {
  const input = h("input", { type: "search", placeholder: label, "aria-label": label });
  const results = new Region();

  function search(query = input.value.trim()) {
    if (!query) return results.show();
    const find = async (signal) => {
      const found = await ask("search", { ...options(), query, limit: SHOWN, ...NEAREST }, signal);
      return render(
        [...found.facts, ...found.skills]
          .sort((one, other) => other.relevance - one.relevance)
          .slice(0, SHOWN),
      );
    };
    results.load("Searching…", find, "search");
  }

  input.oninput = () => input.value || search();
  return { element: h("div.finder", form("", search, input), results.element), search };
}

/** Resolves to the id of the fact that replaces this one, to NOTHING, or to "" if the user cancels. */
export async function pickSuccessor(scope, fact) {
  const choice = (other) => {
    const link = opener(other, () => dialog.close(other.id));
    link.append(h("span.note", day(other.created_at)));
    return h("li", link);
  };
  const render = (facts) => {
    const others = facts.filter((other) => other.id !== fact.id);
    return others.length ? h("ul.choices", others.map(choice)) : h("p.note", "No other fact was found.");
  };
  const { element, search } = finder("Search for the newer fact", () => ({ scope, kinds: ["fact"] }), render);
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
