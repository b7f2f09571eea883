// The view that runs a turn, and shows what became of every candidate.

import { ask } from "./api.js";
import { candidateTables, foundTable, lostBetween } from "./candidates.js";
import { Changes } from "./changes.js";
import { button, card, fill, form, h } from "./dom.js";
import { editMemory } from "./editor.js";
import { finder } from "./finder.js";
import { clip, counted, duration } from "./format.js";
import { checkInput, listInput, numberInput, readAll, textInput } from "./inputs.js";
import { attempt, notify } from "./notices.js";
import { banner, empty, Region, warning } from "./states.js";

const FOUND = 5;

const best = (memories) => memories.sort((one, other) => other.relevance - one.relevance).slice(0, FOUND);

export function turnView(scope) {
  const message = textInput("Message", "", { required: true, placeholder: "What the user says" });
  const history = listInput("History", [], { item: "earlier message", hint: "The user's own, oldest first" });
  const options = {
    also: listInput("Further scopes", [], { item: "scope", short: true }),
    tags: listInput("Only with one of these tags", [], { item: "tag", short: true }),
    limit: numberInput("Most facts", "Default"),
    max_tokens: numberInput("Most tokens", "No limit"),
    fill: checkInput("Fill", false, "Go on below the threshold"),
    exhaustive: checkInput("Exhaustive", false, "Score the whole shortlist"),
  };
  const results = new Region();
  const prompt = h("div");
  let last; // What the candidates on screen came from: the turn, its selection and the actions on them.

  const missing = finder(
    "Expected another memory? Search for it",
    () => ({ scope, also: last.turn.also, kinds: ["fact", "skill"], limit: FOUND }),
    ({ facts, skills }) => foundTable(best([...facts, ...skills]), last),
  );

  function changesIn(owner) {
    return new Changes(owner, (id, memory) => run(last.turn, memory && { scope: owner, id }));
  }

  function run(turn, changed = undefined) {
    const select = async (signal) => {
      const selection = await ask("select", { ...turn, scope, explain: true }, signal).catch((error) => {
        if (!signal.aborted) clear();
        throw error;
      });
      signal.throwIfAborted();
      const lost = changed ? lostBetween(last.selection, selection) : [];
      last = {
        scope,
        turn,
        selection,
        changed,
        open: (memory) => editMemory(changesIn(memory.scope), memory.id),
        teach: (memory) => attempt(() => changesIn(memory.scope).addExample(memory.id, turn.message)),
      };
      fill(prompt, promptCard(selection.prompt));
      missing.element.hidden = false;
      missing.search();
      return [
        summary(selection),
        lost.length > 0 && losses(lost),
        selection.warnings.map(warning),
        candidateTables(last),
      ];
    };
    results.load("Running the turn…", select, "rerank");
  }

  function clear() {
    fill(prompt);
    missing.element.hidden = true;
  }

  const turnForm = form(
    ".card.fields",
    () => run(readAll({ message, history, ...options })),
    history.element,
    message.element,
    h(
      "details",
      h("summary", "Options"),
      h(
        "div.fields.options",
        Object.values(options).map((input) => input.element),
      ),
    ),
    h("div.buttons", h("button.primary", "Run the turn"), h("span.note", "Ctrl or ⌘ + Enter")),
  );
  clear();
  results.show(
    h(
      "div.card",
      empty(
        "Why did it not remember that?",
        "Type what the user said. Every candidate appears here, with its relevance and its fate.",
      ),
    ),
  );
  return {
    element: h("div.view.turn", turnForm, h("div.outcome", missing.element, results.element), prompt),
    show: () => document.activeElement.closest("nav") && !last && message.control.focus(),
  };
}

function summary({ facts, skills, explain, pairs_scored, timings, status }) {
  const stages = Object.entries(timings).map(([stage, milliseconds]) => `${stage} ${duration(milliseconds)}`);
  return h(
    "div.summary",
    { role: "status" },
    h("strong", `${counted(facts.length, "fact")} and ${counted(skills.length, "skill")} selected`),
    status === "partial" && h("span", "by the deadline"),
    h("span.note", `${counted(explain.length, "candidate")}, ${counted(pairs_scored, "pair")} reranked`),
    h("span.note.timings", { title: stages.join(", ") }, timings.total != null && duration(timings.total)),
  );
}

function losses(memories) {
  const item = (memory) => h("li", h("bdi", clip(memory.name ?? memory.text, 120)));
  return banner("warn", h("strong", "No longer selected after this change"), h("ul", memories.map(item)));
}

function promptCard(block) {
  const copy = () => attempt(() => navigator.clipboard.writeText(block).then(() => notify("Copied.")));
  return card(
    "Prompt block",
    block && navigator.clipboard && button("Copy", copy, { kind: "quiet" }), // Plain HTTP has no clipboard.
    block ? h("pre", { tabIndex: 0 }, block) : h("p.note", "Empty: this turn adds nothing to the prompt."),
  );
}
