// Building elements. A string child always becomes a text node, so no memory is ever read as markup.

/** An element, as in `h("button.primary", { onclick }, "Save")`. The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  fill(element, children);
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  return element;
}

/** Replace an element's children. Lists are flattened, and what is null, false or "" is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

export function button(label, onclick, { kind = "plain", ...properties } = {}) {
  return h(`button.${kind}`, { type: "button", onclick, ...properties }, label);
}

export function form(selector, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h(`form${selector}`, { onsubmit, autocomplete: "off" }, ...children);
}

/** A table. A column is its heading, or `[heading, class]` to give its cells a class. */
export function table(selector, columns, rows) {
  const described = columns.map((column) => [column].flat());
  const cell = (tag, content, n) => h([tag, ...described[n].slice(1)].join("."), content);
  return h(
    `table${selector}`,
    h(
      "thead",
      h(
        "tr",
        described.map(([heading], n) => cell("th", heading, n)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((content, n) => cell("td", content, n)),
        ),
      ),
    ),
  );
}

export function card(title, note, ...children) {
  return h(
    "section.card",
    { "aria-label": title },
    h("header", h("h2", title), note && h("div.note", note)),
    ...children,
  );
}

/** Give the focus to the element that has taken the place of `old`, which is the one with its `data-key`. */
export function refocus(root, old, fallback = undefined) {
  const keyed = [...root.querySelectorAll("[data-key]:enabled")];
  (keyed.find((element) => element.dataset.key === old.dataset.key) ?? fallback)?.focus({
    preventScroll: true,
  });
}

/** A short label. `tone` is "good", "warn", "bad" or "neutral". */
export function chip(text, tone = "neutral", title = undefined) {
  return h(`span.chip.${tone}`, { title }, text);
}
