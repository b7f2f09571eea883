// The line at the foot of the window that says what a change did, and offers to undo it.

import { button, fill, h } from "./dom.js";
import { prose } from "./format.js";

const SHOWN_MILLISECONDS = 12_000;

export function notify(message, undo = undefined) {
  const notice = h("div.notice", h("span", message), undo && button("Undo", () => attempt(undo)));
  show(notice);
  setTimeout(() => notice.matches(":hover, :focus-within") || notice.remove(), SHOWN_MILLISECONDS);
}

/** Run a change, and show its failure until that is dismissed. */
export async function attempt(change) {
  try {
    await change();
  } catch (error) {
    show(h("div.notice.failed", { role: "alert" }, h("span", prose(error.message))));
  }
}

function show(notice) {
  notice.append(button("×", () => notice.remove(), { kind: "quiet", "aria-label": "Dismiss" }));
  fill(document.getElementById("notices"), notice);
}
