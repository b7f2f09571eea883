// Form controls. Each is `{ element, read }`, and reads back exactly what it was given until it is edited.

import { parseJson } from "./api.js";
import { button, h } from "./dom.js";

const withHint = (label, hint) => [label, hint && [" ", h("span.note", hint)]];

function labelled(label, hint, control) {
  return h("label.field", h("span", withHint(label, hint)), control);
}

/** A browser rewrites line breaks in a control, which must not count as an edit. */
function reader(control, value, parse = (text) => text) {
  const shown = control.value;
  return () => (control.value === shown ? value : parse(control.value));
}

export function textInput(label, value, { hint, ...properties } = {}) {
  const control = h("textarea", { value, dir: "auto", rows: 2, ...properties });
  return { element: labelled(label, hint, control), read: reader(control, value), control };
}

export function numberInput(label, placeholder) {
  const control = h("input", { type: "number", min: 0, placeholder });
  return {
    element: labelled(label, "", control),
    read: () => (control.value ? control.valueAsNumber : null),
  };
}

export function checkInput(label, checked, hint) {
  const control = h("input", { type: "checkbox", checked });
  const element = h("label.check", control, h("span", withHint(label, hint)));
  return { element, read: () => control.checked };
}

export function momentInput(label, value) {
  const control = h("input", {
    type: "datetime-local",
    value: value ? new Date(value).toISOString().slice(0, 16) : "",
  });
  return {
    element: labelled(label, "UTC", control),
    read: reader(control, value, (text) => (text ? `${text}Z` : null)),
  };
}

export function jsonInput(label, value) {
  const text = Object.keys(value).length ? JSON.stringify(value, null, 2) : "";
  const control = h("textarea.code", { value: text, placeholder: "{}", rows: 1, spellcheck: false });
  const parse = (edited) => {
    try {
      return parseJson(edited.trim() || "{}");
    } catch (error) {
      throw new Error(`${label} is not JSON: ${error.message}`, { cause: error });
    }
  };
  return { element: labelled(label, "JSON", control), read: reader(control, value, parse) };
}

/** A list of texts with a control for each, since any separator could be part of a text. */
export function listInput(label, values, { item, hint, short = false }) {
  const readers = new Map();
  const add = button(`Add ${item}`, () => append("").focus(), { kind: "quiet" });
  const items = h(short ? "div.items.short" : "div.items", add);

  function append(value) {
    const control = h(short ? "input" : "textarea", { value, dir: "auto", rows: 1, "aria-label": item });
    const remove = () => {
      readers.delete(control);
      row.remove();
      items.dispatchEvent(new Event("input", { bubbles: true }));
      add.focus();
    };
    const row = h(
      "div.item",
      control,
      button("×", remove, { kind: "quiet", "aria-label": `Remove ${item}` }),
    );
    readers.set(control, reader(control, value));
    add.before(row);
    return control;
  }

  values.forEach(append);
  return {
    element: h("fieldset.field", h("legend", withHint(label, hint)), items),
    read: () => [...readers.values()].map((read) => read()).filter(Boolean),
  };
}

export function select(label, options) {
  const choices = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  return h("select", { "aria-label": label }, choices);
}

/** The values of named inputs, by name. */
export function readAll(inputs) {
  return Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.read()]));
}
