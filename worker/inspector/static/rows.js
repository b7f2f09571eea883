// How a memory is shown in a list.

import { button, chip, h } from "./dom.js";
import { clip, day } from "./format.js";

const SHOWN_CHARACTERS = 200;
const SHOWN_TAGS = 4;

/** A memory's text under its name or title, as the button that opens it. */
export function opener(memory, open) {
  const heading = memory.name ?? memory.title;
  const text = clip(memory.description ?? memory.text, SHOWN_CHARACTERS);
  const label = [heading && [h("strong", h("bdi", clip(heading, SHOWN_CHARACTERS))), " "], h("bdi", text)];
  return button(label, open, { kind: "row-link", "data-key": `open ${memory.id}` });
}

export function marks(memory) {
  return [
    memory.replaced_by && chip("retired", "warn.retired", "Kept, and never selected"),
    memory.pinned && chip("pinned", "good", "In every selection"),
    memory.sensitive && chip("sensitive", "bad", "Needs a higher relevance"),
    memory.manual && chip("manual", "warn", "Selected only when the message names it"),
    memory.expires_at && chip(`until ${day(memory.expires_at)}`),
  ];
}

export function tags({ tags }) {
  const more = tags.length - SHOWN_TAGS;
  return [
    tags.slice(0, SHOWN_TAGS).map((tag) => h("bdi.tag", clip(tag, 30))),
    more > 0 && h("span.tag", `+${more}`),
  ];
}

export const identifier = (id, length = 32) => h("bdi.id", { title: id }, clip(id, length));
