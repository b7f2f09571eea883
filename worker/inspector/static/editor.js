// The panel that shows one memory whole, and changes it.

import { NOTHING } from "./changes.js";
import { confirm, openDialog } from "./dialogs.js";
import { button, fill, form, h } from "./dom.js";
import { pickSuccessor } from "./finder.js";
import { clip, minute, number, prose } from "./format.js";
import { checkInput, jsonInput, listInput, momentInput, readAll, textInput } from "./inputs.js";
import { banner, Region } from "./states.js";

const EDITABLE_CHARACTERS = 200_000; // A longer text area makes the tab hang.
const NEW_FACT = {
  kind: "fact",
  text: "",
  examples: [],
  tags: [],
  pinned: false,
  sensitive: false,
  expires_at: null,
  metadata: {},
};

export async function editMemory(changes, id) {
  const panel = new Panel("Memory");
  await panel.body.load("Reading the memory…", async (signal) => {
    const memory = await changes.read(id, signal);
    return panel.form(memory, (edits) => changes.save(memory, edits), {
      above: [record(memory), memory.replaced_by && (await successor(changes, memory.replaced_by, signal))],
      actions: actions(panel, changes, memory),
    });
  });
  panel.focus();
}

export function writeFact(changes) {
  const panel = new Panel("New fact");
  panel.body.show(panel.form(NEW_FACT, (fields) => changes.add(fields), {}));
  panel.focus();
}

class Panel {
  body = new Region();
  #problem = h("p.problem", { role: "alert" });
  #edited = false;
  #busy = false;

  constructor(title) {
    const close = button("×", () => this.leave(), { kind: "quiet", "aria-label": "Close" });
    this.dialog = openDialog(".panel", title, h("header", h("h2", title), close), this.body.element);
    const leave = (event) => {
      event.preventDefault();
      this.leave();
    };
    this.dialog.addEventListener("cancel", leave);
    // A browser lets a page refuse `cancel` only once in a row, so a repeated Escape would lose the edits.
    this.dialog.addEventListener(
      "keydown",
      (event) => event.key === "Escape" && !event.isComposing && leave(event),
    );
  }

  focus() {
    this.dialog.querySelector("textarea")?.focus();
  }

  /** The form for a memory. `save` gets only the fields that were edited, so no other is overwritten. */
  form(memory, save, { above, actions }) {
    const inputs = inputsOf(memory);
    const edits = () => {
      const isEdit = ([name, value]) => JSON.stringify(value) !== JSON.stringify(memory[name]);
      return Object.fromEntries(Object.entries(readAll(inputs)).filter(isEdit));
    };
    const submit = () => this.finish(() => Object.keys(edits()).length && save(edits()));
    const buttons = h(
      "div.buttons",
      h("button.primary", "Save"),
      button("Cancel", () => this.leave()),
      h("span.gap"),
      actions,
    );
    const fields = h(
      "div.fields",
      above,
      Object.values(inputs).map((input) => input.element),
    );
    fields.oninput = () => (this.#edited = true);
    return form("", submit, fields, h("footer", this.#problem, buttons));
  }

  /** Make a change and close, unless it fails or resolves to false. */
  async finish(change) {
    if (this.#busy) return;
    this.#busy = true;
    try {
      if ((await change()) !== false) this.dialog.close();
    } catch (error) {
      fill(this.#problem, prose(error.message));
    }
    this.#busy = false;
  }

  async mayDiscard() {
    return !this.#edited || confirm("Discard your edits?", "They have not been saved.", "Discard");
  }

  async leave() {
    if (await this.mayDiscard()) this.dialog.close();
  }
}

function inputsOf(memory) {
  const examples = () =>
    listInput("Examples", memory.examples, { item: "example", hint: "Messages that should bring it up" });
  const own = {
    fact: () => ({
      text: textInput("Text", memory.text, { required: true }),
      examples: examples(),
      pinned: checkInput("Pinned", memory.pinned, "In every selection"),
      sensitive: checkInput("Sensitive", memory.sensitive, "Needs a higher relevance"),
    }),
    skill: () => ({
      name: textInput("Name", memory.name, { required: true, rows: 1 }),
      description: textInput("Description", memory.description, { required: true }),
      examples: examples(),
      body: longInput("Body", memory.body),
      manual: checkInput("Manual", memory.manual, "Selected only when the message names it"),
    }),
    document: () => ({
      title: textInput("Title", memory.title, { rows: 1 }),
      text: longInput("Text", memory.text),
    }),
  };
  return {
    ...own[memory.kind](),
    tags: listInput("Tags", memory.tags, { item: "tag", short: true }),
    expires_at: momentInput("Expires", memory.expires_at),
    metadata: jsonInput("Metadata", memory.metadata),
  };
}

function longInput(label, text) {
  if (text.length <= EDITABLE_CHARACTERS) return textInput(label, text, { className: "code" });
  const hint = `The start of ${number(text.length)} characters, too many to edit here`;
  const { element } = textInput(label, clip(text, 10_000), { className: "code", hint, readOnly: true });
  return { element, read: () => text };
}

function record(memory) {
  const entries = [
    [`${memory.kind} id`, h("bdi.id", memory.id)],
    ["created", memory.created_at ? minute(memory.created_at) : "unknown"],
    ["updated", memory.updated_at ? minute(memory.updated_at) : "unknown"],
  ];
  return h(
    "dl.record",
    entries.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
}

async function successor(changes, id, signal) {
  if (id === NOTHING) return banner("warn", "Retired, so it is never selected.");
  const fact = await changes.read(id, signal).catch((error) => {
    if (error.status !== 404) throw error;
  });
  const text = fact?.text ? [": ", h("bdi", clip(fact.text, 280))] : ", which is gone.";
  return banner("warn", "Retired, so it is never selected. Replaced by ", h("bdi.id", id), text);
}

function actions(panel, changes, memory) {
  const action = (label, change) =>
    button(label, () => panel.finish(async () => (await panel.mayDiscard()) && change()));
  const retire = async () => {
    const id = await pickSuccessor(changes.scope, memory);
    return Boolean(id) && changes.retire([memory], id);
  };
  return [
    memory.kind === "fact" &&
      (memory.replaced_by ? action("Restore", () => changes.restore(memory)) : action("Retire…", retire)),
    button("Forget…", () => panel.finish(() => changes.forget(memory)), { kind: "danger" }),
  ];
}
