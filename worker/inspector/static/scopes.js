// Choosing a scope by the start of its name.

import { get } from "./api.js";
import { closed, openDialog } from "./dialogs.js";
import { button, form, h } from "./dom.js";
import { empty, Region } from "./states.js";

const SHOWN = 50;

/** Resolves to the chosen scope, or to "". */
export async function pickScope() {
  const choose = (scope) => dialog.close(scope);
  const choice = (scope, note) =>
    h(
      "li",
      button([h("bdi", scope), note && h("span.note", note)], () => choose(scope), { kind: "row-link" }),
    );

  async function list(signal) {
    const start = input.value;
    // Scopes come in order after the cursor, so those that start with it come first.
    const page = await get("scopes", { cursor: start || null, limit: SHOWN }, signal);
    const scopes = page.scopes.filter((scope) => scope.startsWith(start));
    if (!start && !scopes.length) return empty("No scopes yet", "Type a name for the first.");
    return [
      h(
        "ul.choices",
        start && choice(start, "as typed"),
        scopes.map((scope) => choice(scope)),
      ),
      page.next_cursor && scopes.length === SHOWN && h("p.note", "There are more. Type the start of a name."),
    ];
  }

  const results = new Region();
  const refresh = () => results.load("Reading the scopes…", list);
  const input = h("input", {
    type: "search",
    placeholder: "The start of a scope's name",
    "aria-label": "Scope",
    required: true,
    spellcheck: false,
    oninput: refresh,
  });
  const dialog = openDialog(
    ".picker",
    "Choose a scope",
    form("", () => choose(input.value), input),
    results.element,
  );
  refresh();
  await closed(dialog);
  return dialog.returnValue;
}
