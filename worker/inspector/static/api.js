// The HTTP API, and the token that opens it. The token is kept for this tab alone.

const TOKEN = "recallq-token";

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  clear: () => sessionStorage.removeItem(TOKEN),
};

/** A refusal by the server, or with status 0, no answer from it. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function get(route, query = {}, signal = undefined) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((one) => [name, one]),
  );
  return send(`${route}?${new URLSearchParams(pairs)}`, { signal });
}

export function post(route, body, signal = undefined) {
  return send(route, { method: "POST", body: JSON.stringify(body), signal });
}

/** Run a search or a turn. One that did not finish is an error, unless it has candidates to show. */
export async function ask(route, body, signal) {
  const result = await post(route, body, signal);
  if (["complete", "partial"].includes(result.status)) return result;
  const causes = result.warnings.map((warning) => warning.message).join(" ");
  throw new Error(causes || "No worker answered before the deadline. See Health.");
}

/** JSON.parse, but an integer past 2^53, such as an id in metadata, keeps all its digits. */
export function parseJson(text) {
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, context) => (isRounded(value) ? JSON.rawJSON(context.source) : value));
}

async function send(path, options) {
  // A header is bytes, and the server compares them with the token's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get()));
  const headers = { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" };
  let response, text;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch {
    options.signal?.throwIfAborted();
    throw new ApiError(0, "The server did not answer. Check that `recallq serve` is running.");
  }
  if (response.status === 401) window.dispatchEvent(new Event("token-refused"));
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) {
    throw new ApiError(
      response.status,
      `The server, or a proxy before it, answered with status ${response.status}.`,
    );
  }
  const reply = parseJson(text);
  if (!response.ok) throw new ApiError(response.status, reply.message);
  return reply;
}
