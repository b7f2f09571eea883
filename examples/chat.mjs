// recallq over HTTP, with Node 18 or later. With `recallq up` and `recallq serve` running:
//   RECALLQ_API_TOKEN=... node examples/chat.mjs [URL]

const base = process.argv[2] ?? "http://127.0.0.1:8000";

async function call(path, { body, query } = {}) {
  const response = await fetch(`${base}/v1/${path}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${process.env.RECALLQ_API_TOKEN}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(`${reply.code}: ${reply.message}`);
  return reply;
}

const scope = "examples/node";
const memories = [
  { text: "Alice is vegetarian.", examples: ["What should I cook?", "Where shall we eat?"] },
  { text: "Alice's car is a blue Skoda." },
];
await call("memories", { body: { scope, memories } });

// With nothing to do between these two calls, POST the same body to /v1/select instead.
const { turn_id } = await call("turns", { body: { scope, message: "Any ideas for dinner?", deadline: 10 } });
const selection = await call("selection", { query: { scope, turn_id, timeout: 15 } });

console.log(`Status: ${selection.status}`);
console.log(selection.prompt);

await call("erase", { body: { scope } });
