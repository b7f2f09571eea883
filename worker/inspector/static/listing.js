// Finding a scope's memories, and reading them a page at a time.

import { ask, get } from "./api.js";

export const PAGE = 50;
const SCANNED_AT_ONCE = 1000;

const STATES = {
  "": () => true,
  live: (memory) => !memory.replaced_by,
  retired: (memory) => memory.replaced_by,
  pinned: (memory) => memory.pinned,
  sensitive: (memory) => memory.sensitive,
};

/**
 * The memories that pass a filter, read only as far as they are shown.
 *
 * The server filters by kind and tag. A state or an exact text is matched here, while the scope goes by.
 */
export class Listing {
  memories = [];
  complete = false;
  read = 0;
  warnings = [];
  #cursor = null;

  constructor(scope, { query, exact, kind, state, tag }) {
    this.scope = scope;
    this.ranked = Boolean(query) && !exact;
    this.query = query;
    this.narrowing = { kind: kind || null, tags: tag ? [tag] : [] };
    this.scanned = !this.ranked && Boolean(query || state);
    const wanted = folded(query);
    const holdsQuery = (memory) => textsOf(memory).some((text) => folded(text).includes(wanted));
    this.passes = (memory) => STATES[state](memory) && (this.ranked || !query || holdsQuery(memory));
  }

  /** How many memories the server's own filter leaves. */
  async count(signal) {
    return (await get("count", { scope: this.scope, ...this.narrowing }, signal)).count;
  }

  /** Read until there are `wanted` memories, or no more. `progress` is called after each request. */
  async reach(wanted, signal, progress) {
    while (!this.complete && this.memories.length < wanted) {
      const page = await (this.ranked ? this.#search(signal) : this.#nextPage(signal));
      signal.throwIfAborted();
      this.memories.push(...page.memories.filter(this.passes));
      this.read += page.memories.length;
      this.#cursor = page.next_cursor;
      this.complete = !page.next_cursor;
      progress();
    }
  }

  /** Take in a change. A memory stays where it is, even if it no longer passes, so that it can be changed back. */
  replace(id, memory) {
    this.memories = this.memories.flatMap((old) => (old.id === id ? (memory ?? []) : old));
  }

  #nextPage(signal) {
    const limit = this.scanned ? SCANNED_AT_ONCE : PAGE;
    const query = { scope: this.scope, ...this.narrowing, newest_first: true, cursor: this.#cursor, limit };
    return get("memories", query, signal);
  }

  async #search(signal) {
    const { kind, tags } = this.narrowing;
    const options = { kinds: kind && [kind], tags, limit: 20, unrestricted: true };
    const found = await ask("search", { scope: this.scope, query: this.query, ...options }, signal);
    this.answered = found.answered;
    this.warnings = found.warnings;
    return { memories: [...found.facts, ...found.skills, ...bestPassages(found.passages)] };
  }
}

/** One row for each document, with its best passage as the text. */
function bestPassages(passages) {
  return [...Map.groupBy(passages, (passage) => passage.document_id)].map(([id, [best]]) => ({
    ...best,
    kind: "document",
    id,
  }));
}

const folded = (text) => text.normalize().toLowerCase();

function textsOf({ id, text, name, title, description, body, examples = [], tags }) {
  return [id, text, name, title, description, body, ...examples, ...tags].filter(Boolean);
}
