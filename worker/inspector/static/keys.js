// Keyboard shortcuts. Everything can also be reached with Tab.

const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export function handleKey(event) {
  const { target, key } = event;
  if (event.isComposing) return;
  const layer = target.closest("dialog") ?? document;
  if (key === "Enter" && (event.ctrlKey || event.metaKey) && target.form) {
    target.form.requestSubmit();
  } else if (key === "/" && !target.matches("input, textarea, select")) {
    layer.querySelector("input[type=search]")?.focus();
  } else if (key in STEPS && target.matches(".row-link, input[type=search]")) {
    const stops = [...layer.querySelectorAll(".row-link, input[type=search]")];
    stops[stops.indexOf(target) + STEPS[key]]?.focus();
  } else {
    return;
  }
  event.preventDefault();
}
