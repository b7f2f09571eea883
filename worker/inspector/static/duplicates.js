// The view that reviews groups of facts which say nearly the same.

import { get, post } from "./api.js";
import { Changes } from "./changes.js";
import { button, h, table } from "./dom.js";
import { editMemory } from "./editor.js";
import { counted, day, number } from "./format.js";
import { attempt } from "./notices.js";
import { identifier, marks, opener } from "./rows.js";
import { empty, Region } from "./states.js";

const GROUPS_AT_ONCE = 25;
const FACTS_OF_A_GROUP = 20;
const DEADLINE_SECONDS = 600;
const COMPARED_UNASKED = 10_000; // The work grows with the square of this.
const COLUMNS = [
  ["Fact", "main"],
  ["Id", "wide"],
  ["Created", "wide"],
  ["Change", "act"],
];

export function duplicatesView(scope) {
  const results = new Region();
  const changes = new Changes(scope, takeIn);
  let groups = [];
  let first = 0;

  const load = (render) => results.load("Comparing the scope's facts…", render, "search");
  const compare = () => load(find);

  async function find(signal) {
    const found = await post("duplicates", { scope, deadline: DEADLINE_SECONDS }, signal);
    const newestFirst = (one, other) => new Date(other.created_at) - new Date(one.created_at);
    [groups, first] = [found.groups.map((facts) => facts.toSorted(newestFirst)), 0];
    return page();
  }

  async function findUnlessLarge(signal) {
    const { count } = await get("count", { scope, kind: "fact" }, signal);
    if (count <= COMPARED_UNASKED) return find(signal);
    const hint = "Comparing so many can keep a search worker busy for minutes.";
    return h(
      "div.card",
      empty(`This scope has ${number(count)} facts`, hint, button("Compare them", compare)),
    );
  }

  function turnTo(position) {
    first = position;
    results.show(page());
  }

  function takeIn(id, memory) {
    groups = groups.map((facts) => facts.flatMap((fact) => (fact.id === id ? (memory ?? []) : fact)));
    results.show(page());
  }

  function page() {
    const again = button("Compare again", compare, { "data-key": "again" });
    if (!groups.length)
      return h(
        "div.card",
        empty("No near-duplicates", "No two live facts of this scope say nearly the same.", again),
      );
    const shown = groups.slice(first, first + GROUPS_AT_ONCE);
    const isPaged = groups.length > GROUPS_AT_ONCE;
    const range = isPaged ? `${number(first + 1)}–${number(first + shown.length)} of ` : "";
    const summary = range + counted(groups.length, "group");
    const turn = (label, step) => {
      const disabled = !groups[first + step];
      return button(label, () => turnTo(first + step), { disabled, "data-key": label });
    };
    return [
      h(
        "div.pager",
        h(
          "p",
          { role: "status" },
          `${summary} of facts that say nearly the same. Keeping one retires the others.`,
        ),
        isPaged && [turn("Previous", -GROUPS_AT_ONCE), turn("Next", GROUPS_AT_ONCE)],
        again,
      ),
      shown.filter((facts) => facts.length).map(group),
    ];
  }

  // Only facts that are on screen are retired, so a large group is reviewed in several rounds.
  function group(facts) {
    const shown = facts.slice(0, FACTS_OF_A_GROUP);
    const hidden = facts.length - shown.length;
    const row = (fact) => {
      const others = shown.filter((other) => other !== fact && !other.replaced_by);
      const [label, change] = fact.replaced_by
        ? ["Restore", () => changes.restore(fact)]
        : ["Keep this one", () => changes.retire(others, fact.id)];
      const action = button(label, () => attempt(change), { "data-key": `change ${fact.id}` });
      const link = opener(fact, () => editMemory(changes, fact.id));
      return [
        [link, marks(fact)],
        identifier(fact.id),
        day(fact.created_at),
        (fact.replaced_by || others.length > 0) && action,
      ];
    };
    return h(
      "div.card.group",
      table(".memories", COLUMNS, shown.map(row)),
      hidden > 0 &&
        h(
          "p.note",
          `${number(hidden)} older facts are in this group too. They come up once these are reviewed.`,
        ),
    );
  }

  load(findUnlessLarge);
  return { element: h("div.view.duplicates", results.element) };
}
