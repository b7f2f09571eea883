// A turn's candidates, each with its relevance against its threshold, and its fate.

import { button, card, chip, h, table } from "./dom.js";
import { decimal } from "./format.js";
import { Axis } from "./meter.js";
import { identifier, marks, opener } from "./rows.js";
import { empty } from "./states.js";

const FATES = {
  pinned: ["good", "In every selection, without being scored."],
  selected: ["good", "It is in the prompt block."],
  below_threshold: ["neutral", "Its relevance did not reach its threshold."],
  duplicate: ["warn", "It only repeats a newer fact, which takes its place."],
  over_limit: ["warn", "It passed, but the limit or the tokens were used up."],
  screened: ["neutral", "It was unlikely to pass, so the reranker skipped it."],
  rejected: ["bad", "It is too long for the reranker, or its score was not a number."],
  unscored: ["bad", "The deadline came first."],
  not_shortlisted: ["neutral", "Neither its meaning nor its words brought it near enough to be a candidate."],
  not_named: ["warn", "A manual skill is a candidate only when the message names it."],
  without_the_tags: ["warn", "It has none of the turn's tags."],
};
const ADDED = "It may update a selected fact, the message calls the skill by name, or the turn has Fill on.";
// An example raises relevance. It does nothing for a memory that something else kept out.
const HELPED_BY_AN_EXAMPLE = ["below_threshold", "over_limit", "screened", "not_shortlisted"];
const COLUMNS = [
  ["Memory", "main"],
  ["Relevance", "relevance"],
  ["Threshold", "figure"],
  ["Fate", "fate"],
];

const isSame = (one, other) => one.scope === other?.scope && one.id === other.id;
const isSelected = ({ fate }) => fate === "selected" || fate === "pinned";

/** The memories that the first selection holds, and the second does not. */
export function lostBetween(before, after) {
  const chosen = ({ facts, skills }) => [...facts, ...skills];
  return chosen(before).filter((memory) => !chosen(after).some((other) => isSame(memory, other)));
}

/**
 * `run` has a turn's `scope`, `turn` and `selection`, and what `open` and `teach` do with a memory. If it
 * follows a change, it also has the `changed` memory.
 */
export function candidateTables(run) {
  const candidates = candidatesOf(run.selection);
  if (!candidates.length) {
    const hint =
      "The scope has no live fact or skill that this turn could use. Check the scope's name and the tags.";
    return h("div.card", empty("No candidates", hint));
  }
  return Object.entries({ fact: "Facts", skill: "Skills" }).map(([kind, title]) => {
    const rows = candidates.filter((candidate) => candidate.kind === kind);
    const columns = COLUMNS.with(0, [title, "main"]);
    return rows.length > 0 && h("section.card", { "aria-label": title }, candidateTable(rows, columns, run));
  });
}

/** The memories that a search found, each with what became of it in the turn. */
export function foundTable(memories, run) {
  const candidates = candidatesOf(run.selection);
  const inTurn = (memory) =>
    candidates.find((candidate) => isSame(candidate, memory)) ?? {
      ...memory,
      relevance: null,
      score: null,
      fate: whyAbsent(memory, run.turn),
    };
  const note =
    "Not here either? It may be retired or not embedded yet: look for its exact text under Memories.";
  const rows = memories.map(inTurn);
  return card(
    "Found by search",
    "",
    rows.length > 0 && candidateTable(rows, COLUMNS, run),
    h("p.note", note),
  );
}

function whyAbsent(memory, { tags }) {
  if (tags.length && !tags.some((tag) => memory.tags.includes(tag.normalize()))) return "without_the_tags";
  return memory.manual ? "not_named" : "not_shortlisted";
}

/** Pinned facts, then the selected candidates, then the rest by relevance. */
function candidatesOf({ facts, explain }) {
  const pinned = facts
    .filter((fact) => fact.pinned)
    .map((fact) => ({ ...fact, pinned: false, fate: "pinned" }));
  const rank = ({ relevance }) => relevance ?? -Number.MAX_VALUE;
  const others = explain.filter((candidate) => !pinned.some((fact) => isSame(fact, candidate)));
  return [
    ...pinned,
    ...others.toSorted((one, other) => isSelected(other) - isSelected(one) || rank(other) - rank(one)),
  ];
}

function candidateTable(candidates, columns, run) {
  const axis = new Axis(candidatesOf(run.selection));
  const row = (candidate) => {
    const [tone, meaning] = FATES[candidate.fate] ?? [];
    const teach = button("Add as example", () => run.teach(candidate), {
      kind: "quiet",
      title: "Add this turn's message to the memory's examples, and run the turn again",
      "data-key": `open ${candidate.id}`, // After the turn has run again, the memory's text has the focus.
    });
    return [
      [opener(candidate, () => run.open(candidate)), marks(candidate), evidence(candidate, run.scope)],
      axis.meter(candidate),
      axis.figure(candidate.threshold),
      [
        chip(candidate.fate.replaceAll("_", " "), tone, meaning),
        HELPED_BY_AN_EXAMPLE.includes(candidate.fate) && teach,
      ],
    ];
  };
  const element = table(".candidates", columns, candidates.map(row));
  candidates.forEach((candidate, n) => {
    element.tBodies[0].rows[n].classList.toggle("chosen", isSelected(candidate));
    element.tBodies[0].rows[n].classList.toggle("changed", isSame(candidate, run.changed));
  });
  return element;
}

function evidence(
  { scope, id, fate, relevance, threshold, dense_rank, lexical_rank, cosine, score },
  ownScope,
) {
  const parts = [
    [scope !== ownScope && [identifier(scope), " / "], identifier(id, 14)],
    dense_rank != null && `#${dense_rank} by meaning`,
    lexical_rank != null && `#${lexical_rank} by words`,
    cosine != null && `cosine ${decimal(cosine)}`,
    score != null && `reranker ${decimal(score)}`,
    fate === "selected" && relevance < threshold && h("abbr", { title: ADDED }, "added below its threshold"),
  ];
  return h(
    "div.evidence",
    parts.filter(Boolean).map((part) => h("span", part)),
  );
}
