// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { button, h, refocus } from "./dom.js";

/** Open a dialog, which leaves the page when it closes. Escape and a click outside it ask it to close. */
export function openDialog(selector, label, ...content) {
  const dialog = h(`dialog${selector}`, { "aria-label": label, closedBy: "any" }, ...content);
  const opener = document.activeElement;
  dialog.addEventListener("close", () => {
    dialog.remove();
    if (!opener.isConnected) refocus(document, opener);
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closed(dialog) {
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}

/** Ask before a step that cannot be undone. Resolves to whether the answer was yes. */
export async function confirm(question, consequence, verb) {
  const cancel = button("Cancel", () => dialog.close(), { autofocus: true });
  const proceed = button(verb, () => dialog.close("yes"), { kind: "danger" });
  const dialog = openDialog(
    ".small",
    question,
    h("h2", question),
    h("p", consequence),
    h("footer", cancel, proceed),
  );
  await closed(dialog);
  return dialog.returnValue === "yes";
}
