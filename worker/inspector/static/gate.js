// The form that asks for the token.

import { get, token } from "./api.js";
import { fill, form, h } from "./dom.js";
import { prose } from "./format.js";

export const REFUSED = "The server refused this token.";

export function gate(enter, reason = "") {
  const input = h("input", { type: "password", required: true, autofocus: true });
  const problem = h("p.problem", { role: "alert" }, reason);
  const submit = h("button.primary", "Open the inspector");

  async function check() {
    token.set(input.value.trim());
    submit.disabled = true;
    const error = await get("scopes", { limit: 1 }).then(
      () => null,
      (error) => error,
    );
    submit.disabled = false;
    // A 503 comes from behind the token's check, and each view reports it.
    if (!error || error.status === 503) return enter();
    token.clear();
    fill(problem, error.status === 401 ? REFUSED : prose(error.message));
    input.select();
  }

  return h(
    "main.gate",
    form(
      ".card",
      check,
      h("h1.brand", h("img", { src: "inspector/icon.svg", alt: "" }), "recallq"),
      h("p", "See what is remembered, and why a turn chose what it did."),
      h("label.field", h("span", "API token"), input),
      problem,
      submit,
      h("p.note", prose("It is the server's `RECALLQ_API_TOKEN`, and is kept only in this tab.")),
    ),
  );
}
