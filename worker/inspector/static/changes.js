// Every write that the inspector makes. `changed(id, memory)` is told of each, with null once it is forgotten.

import { get, post } from "./api.js";
import { confirm } from "./dialogs.js";
import { counted } from "./format.js";
import { notify } from "./notices.js";

/** The successor of a fact that was retired without one. */
export const NOTHING = "(nothing)";

export class Changes {
  #changed;

  constructor(scope, changed) {
    this.scope = scope;
    this.#changed = changed;
  }

  read(id, signal = undefined) {
    return get("memory", { scope: this.scope, id }, signal);
  }

  async add(fact) {
    const { ids } = await post("memories", { scope: this.scope, memories: [fact] });
    this.#changed(ids[0], await this.read(ids[0]));
    notify("Remembered.");
  }

  save(memory, fields) {
    return this.#update([memory], fields, "Saved.");
  }

  pin(fact, pinned) {
    return this.#update([fact], { pinned }, pinned ? "Pinned: it is in every selection." : "Unpinned.");
  }

  retire(facts, successor) {
    return this.#update(facts, { replaced_by: successor }, `Retired ${counted(facts.length, "fact")}.`);
  }

  restore(fact) {
    return this.#update([fact], { replaced_by: null }, "Restored.");
  }

  async addExample(id, message) {
    const memory = await this.read(id);
    if (memory.examples.includes(message)) return notify("That message is already one of its examples.");
    await this.#update(
      [memory],
      { examples: [...memory.examples, message] },
      "Added the message to its examples.",
    );
  }

  /** Resolves to false if the user thinks better of it. */
  async forget(memory) {
    const consequence = "It is deleted for good, with everything that was derived from it.";
    if (!(await confirm(`Forget this ${memory.kind}?`, consequence, "Forget"))) return false;
    await post("forget", { scope: this.scope, ids: [memory.id] });
    this.#changed(memory.id, null);
    notify("Forgotten.");
    return true;
  }

  async #update(memories, fields, message) {
    for (const { id } of memories) await this.#write(id, fields);
    notify(message, async () => {
      for (const before of memories) {
        await this.#write(
          before.id,
          Object.fromEntries(Object.keys(fields).map((name) => [name, before[name]])),
        );
      }
      notify("Undone.");
    });
  }

  async #write(id, fields) {
    this.#changed(id, await post("update", { scope: this.scope, id, changes: fields }));
  }
}
