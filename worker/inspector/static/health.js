// The view of the whole deployment: workers, queues, latency, parked work and a switch's progress.

import { get } from "./api.js";
import { Changes } from "./changes.js";
import { button, card, chip, fill, h, table } from "./dom.js";
import { editMemory } from "./editor.js";
import { counted, duration, number, prose } from "./format.js";
import { identifier } from "./rows.js";
import { failure, Region } from "./states.js";

const REFRESH_MILLISECONDS = 2000;
const JOBS = { rerank: "Turns", search: "Searches" };

export function healthView() {
  const region = new Region();
  const board = h("div.health");
  let timer;

  async function read(signal) {
    clearTimeout(timer);
    try {
      update(board, sections(await get("status", {}, signal)));
    } catch (error) {
      update(board, [h("div.card.across", failure(error, start))]);
    }
    clearTimeout(timer);
    timer = setTimeout(() => region.element.isConnected && read(), REFRESH_MILLISECONDS);
    return board;
  }

  function start() {
    region.load("Reading the status…", read);
  }

  return { element: h("div.view", region.element), show: start };
}

/** Replace only the sections that differ, so that the focus and selected text survive a refresh. */
function update(board, sections) {
  if (board.children.length !== sections.length) return fill(board, sections);
  sections.forEach(
    (section, n) => section.isEqualNode(board.children[n]) || board.children[n].replaceWith(section),
  );
}

function sections({ overview, switch: switching, parked }) {
  return [
    verdict(overview),
    fullRedis(overview),
    switching && progress(switching),
    parked.length > 0 && parkedWork(parked, overview),
    ...[queues, latency, workers, profiles].map((section) => section(overview)),
    parked.length === 0 && parkedWork(parked, overview),
  ].filter(Boolean);
}

const figure = (heading) => [heading, "figure"];
const note = (text) => h("p.note", prose(text));

function verdict({ ready, why_not_ready, memories, scopes }) {
  return h(
    `div.verdict.across.${ready ? "good" : "bad"}`,
    h("strong", ready ? "Ready for turns" : "Not ready for turns"),
    !ready && h("span", prose(why_not_ready)),
    h("span.note", `${counted(memories, "memory", "memories")} in ${counted(scopes, "scope")}`),
  );
}

function fullRedis({ no_room_for, postponed_calls }) {
  const causes = [
    no_room_for.length > 0 && `Redis is nearly full, and has no room for ${no_room_for.join(", ")}. `,
    postponed_calls > 0 && `Writes sent through Celery that wait for room: ${number(postponed_calls)}.`,
  ];
  return causes.some(Boolean) && h("div.banner.bad.across", causes);
}

function progress({ active, building, memories, embedded, waiting_for, stuck }) {
  const section = card(
    `Switching from ${active.name} to ${building.name}`,
    stuck
      ? chip("needs you", "warn")
      : `${number(embedded)} of ${counted(memories, "memory", "memories")} embedded`,
    h("progress", { max: memories || 1, value: memories ? embedded : 1, "aria-label": "Memories embedded" }),
    waiting_for.map((cause) => note(`Waiting for ${cause}`)),
  );
  section.classList.add("across");
  return section;
}

function queues({ queues }) {
  const row = ([name, { ready_workers, backlog, oldest_seconds }]) => [
    name,
    ready_workers ? number(ready_workers) : chip("none", backlog ? "bad" : "warn"),
    number(backlog),
    backlog ? duration(1000 * oldest_seconds) : "–",
  ];
  const columns = ["Queue", ...["Ready workers", "Waiting", "Oldest"].map(figure)];
  return card("Queues", "", table("", columns, Object.entries(queues).map(row)));
}

function latency({ latency }) {
  const row = ([queue, { samples, p50, p95, p99 }]) => [
    JOBS[queue],
    number(samples),
    ...[p50, p95, p99].map(duration),
  ];
  const rows = Object.entries(latency).map(row);
  const columns = ["Job", ...["Samples", "p50", "p95", "p99"].map(figure)];
  return card(
    "Latency",
    "From submission to the answer",
    rows.length ? table("", columns, rows) : note("No turn or search has run yet."),
  );
}

function workers({ workers }) {
  const row = ({ name, queue, lanes, precision, ready, state, error }) => [
    [h("span.id", name), error && h("p.problem", prose(error))],
    queue,
    lanes,
    precision,
    chip(state, ready ? "good" : error ? "bad" : "warn"),
  ];
  const columns = [["Worker", "main"], ["Queue", "wide"], figure("Lanes"), ["Precision", "wide"], "State"];
  return card(
    "Workers",
    "",
    workers.length
      ? table("", columns, workers.map(row))
      : note("No worker is running. `recallq up` starts them all."),
  );
}

function profiles({ revisions, screen }) {
  const rows = Object.entries(revisions).map(([state, { name, revision, embedded }]) => [
    name,
    state,
    identifier(revision),
    number(embedded),
  ]);
  const columns = ["Profile", "State", ["Revision", "wide"], figure("Embedded")];
  return card(
    "Profiles",
    "",
    rows.length ? table("", columns, rows) : note("The first worker to start records its profile."),
    screen?.audited_picks > 0 && audit(screen),
  );
}

function audit({ kept_share, audited_picks, switched_off }) {
  const kept = `${(100 * kept_share).toFixed(1)}% of ${counted(audited_picks, "audited pick")}`;
  return note(`The screen kept ${kept}${switched_off ? ", and has switched itself off" : ""}.`);
}

function parkedWork(parked, { revisions }) {
  // Profiles that share a revision share its parked work.
  const byRevision = new Map(Object.values(revisions).map((live) => [live.revision, live.parked]));
  const total = [...byRevision.values()].reduce((sum, count) => sum + count, 0);
  const open = (scope, id) => editMemory(new Changes(scope, () => {}), id);
  const row = ({ scope, id, reason }) => [
    button(identifier(id), () => open(scope, id), { kind: "row-link" }),
    identifier(scope),
    prose(reason),
  ];
  const section = card(
    "Parked work",
    total > parked.length && `The first ${parked.length} of ${number(total)}`,
    parked.length > 0 && table("", ["Memory", "Scope", ["Reason", "main"]], parked.map(row)),
    note(
      parked.length
        ? "These could not be embedded. Edit or forget them, or run `recallq retry`."
        : "Nothing is parked.",
    ),
  );
  section.classList.add("across");
  return section;
}
