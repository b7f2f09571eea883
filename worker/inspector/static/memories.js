// The view that lists, searches and filters a scope's memories.

import { Changes } from "./changes.js";
import { button, form, h, table } from "./dom.js";
import { editMemory, writeFact } from "./editor.js";
import { counted, day, number } from "./format.js";
import { select } from "./inputs.js";
import { Listing, PAGE } from "./listing.js";
import { attempt } from "./notices.js";
import { identifier, marks, opener, tags } from "./rows.js";
import { banner, empty, Region, warning } from "./states.js";

const COLUMNS = [
  ["Memory", "main"],
  ["Tags", "tags"],
  ["Id", "wide"],
  ["Kind", "wide"],
  ["Created", "wide"],
  ["Change", "act"],
];

export function memoriesView(scope) {
  const query = h("input", { type: "search", placeholder: "Search, then Enter", "aria-label": "Search" });
  const how = select("Search by", { meaning: "By meaning", exact: "Exact text" });
  const kind = select("Kind", { "": "All kinds", fact: "Facts", skill: "Skills", document: "Documents" });
  const state = select("State", {
    "": "Any state",
    live: "Live",
    retired: "Retired",
    pinned: "Pinned",
    sensitive: "Sensitive",
  });
  const tag = h("input.tag-filter", { placeholder: "Tag", "aria-label": "Tag" });
  const results = new Region();
  const changes = new Changes(scope, takeIn);
  let listing, total, first;

  function start() {
    const filter = {
      query: query.value.trim(),
      exact: how.value === "exact",
      kind: kind.value,
      state: state.value,
    };
    listing = new Listing(scope, { ...filter, tag: tag.value });
    turnTo(0);
  }

  function turnTo(position) {
    const shown = listing;
    const read = async (signal, report) => {
      const count = await shown.count(signal);
      const progress = () =>
        shown.scanned && report(`Read ${number(shown.read)} of ${number(count)} memories…`);
      await shown.reach(position + PAGE, signal, progress);
      [total, first] = [count, position < shown.memories.length ? position : Math.max(0, position - PAGE)];
      return page();
    };
    results.load(shown.ranked ? "Searching…" : "Reading memories…", read, shown.ranked && "search");
  }

  function takeIn(id, memory) {
    if (!listing.memories.some((listed) => listed.id === id)) return start();
    listing.replace(id, memory);
    if (memory) results.show(page());
    else turnTo(first);
  }

  function page() {
    const memories = listing.memories.slice(first, first + PAGE);
    if (!memories.length) return [listing.warnings.map(warning), nothing()];
    return [
      h("div.pager", h("p", { role: "status" }, summary(memories.length)), !listing.ranked && pageButtons()),
      listing.warnings.map(warning),
      listing.answered === false &&
        banner("warn", "Nothing answers this search. These are only the nearest."),
      table(".memories", COLUMNS, memories.map(row)),
    ];
  }

  function summary(shown) {
    if (listing.ranked)
      return `${counted(shown, "result")}, best first in each kind. Retired facts need “Exact text”.`;
    const isAll = listing.complete && shown === listing.memories.length;
    const range = isAll ? "" : `${number(first + 1)}–${number(first + shown)} of `;
    if (!listing.scanned) return `${range}${counted(total, "memory", "memories")}, newest first`;
    const among = listing.complete ? "" : `the newest ${number(listing.read)} of `;
    return `${range}${counted(listing.memories.length, "match", "matches")} in ${among}${counted(total, "memory", "memories")}`;
  }

  function pageButtons() {
    const isLast = listing.complete && first + PAGE >= listing.memories.length;
    if (isLast && !first) return [];
    return [
      button("Newer", () => turnTo(first - PAGE), { disabled: !first, "data-key": "newer" }),
      button("Older", () => turnTo(first + PAGE), { disabled: isLast, "data-key": "older" }),
    ];
  }

  function row(memory) {
    const link = opener(memory, () => editMemory(changes, memory.id));
    return [
      [link, marks(memory)],
      tags(memory),
      identifier(memory.id),
      memory.kind,
      day(memory.created_at),
      action(memory),
    ];
  }

  function action(memory) {
    if (memory.kind !== "fact") return [];
    const [label, change] = memory.replaced_by
      ? ["Restore", () => changes.restore(memory)]
      : [memory.pinned ? "Unpin" : "Pin", () => changes.pin(memory, !memory.pinned)];
    return button(label, () => attempt(change), { kind: "quiet", "data-key": `change ${memory.id}` });
  }

  function nothing() {
    if (![query, kind, state, tag].some((control) => control.value)) {
      return empty(
        "This scope is empty",
        "Check its name, or store its first fact.",
        button("Add a fact", addFact),
      );
    }
    const hint = listing.ranked
      ? "A search by meaning leaves out retired facts, and memories that are not embedded yet. “Exact text” finds them."
      : "No memory passes all of these filters.";
    return empty("Nothing matches", hint, button("Clear the filters", clear));
  }

  function clear() {
    filters.reset();
    start();
  }

  function addFact() {
    writeFact(changes);
  }

  const filters = form(".toolbar", start, query, how, kind, state, tag, h("button", { hidden: true }));
  for (const control of [how, kind, state]) control.onchange = start;
  for (const control of [query, tag]) control.oninput = () => control.value || start();
  filters.append(button("Add a fact", addFact));
  return { element: h("div.view", filters, h("div.card", results.element)), show: start };
}
