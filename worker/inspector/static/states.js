// What a part of the page shows while it loads, when it is empty, and when it fails.

import { get } from "./api.js";
import { button, fill, h, refocus } from "./dom.js";
import { prose } from "./format.js";
import { identifier } from "./rows.js";

const SLOW_MILLISECONDS = 1500;

export function empty(title, hint, ...actions) {
  return h("div.state", h("h2", title), h("p", prose(hint)), actions);
}

export function failure(error, retry) {
  const message = h("p", prose(error.message));
  return h(
    "div.state.failed",
    { role: "alert" },
    h("h2", "That did not work"),
    message,
    button("Try again", retry),
  );
}

export function banner(tone, ...content) {
  return h(`div.banner.${tone}`, ...content);
}

/** A warning of a turn or a search. */
export function warning({ code, message, memory_id }) {
  return banner("warn", h("code", code), " ", prose(message), " ", memory_id && identifier(memory_id));
}

/** A part of the page that shows the answer to its latest request, and drops the earlier ones. */
export class Region {
  element = h("div.region", { tabIndex: -1 });
  #request = new AbortController();

  /**
   * Show what `render(signal, report)` resolves to. Until then the old content stays, dimmed, under `label`
   * or what is reported. `queue` names the workers that the answer waits for.
   */
  async load(label, render, queue = undefined) {
    this.cancel();
    const { signal } = (this.#request = new AbortController());
    const status = h("span", label);
    const report = (text) => fill(status, prose(text));
    const slow = queue && setTimeout(() => reportMissingWorker(queue, report, signal), SLOW_MILLISECONDS);
    this.element.ariaBusy = "true";
    this.element.prepend(h("div.loading", { role: "status" }, status));
    const content = await render(signal, report).catch((error) =>
      failure(error, () => this.load(label, render, queue)),
    );
    clearTimeout(slow);
    if (!signal.aborted) this.show(content);
  }

  /** Show content at once. If the focus was inside, it stays inside. */
  show(...content) {
    const focused = this.element.contains(document.activeElement) && document.activeElement;
    this.cancel();
    fill(this.element, content);
    if (focused) refocus(this.element, focused, this.element);
  }

  cancel() {
    this.#request.abort();
    this.element.ariaBusy = "false";
    this.element.querySelector(":scope > .loading")?.remove();
  }
}

async function reportMissingWorker(queue, report, signal) {
  const status = await get("status", {}, signal).catch(() => null); // The request itself reports a failure.
  if (status?.overview.queues[queue].ready_workers === 0) {
    report(`Waiting: no ${queue} worker is ready. \`recallq up\` starts one.`);
  }
}
