// The entry point: the token's form until there is a token, and then the views.

import { token } from "./api.js";
import { fill } from "./dom.js";
import { gate, REFUSED } from "./gate.js";
import { handleKey } from "./keys.js";
import { shell } from "./shell.js";

const app = document.getElementById("app");

function enter() {
  fill(app, shell(signOut));
}

/** Loading the page again drops every memory that it holds. */
function signOut() {
  token.clear();
  location.replace(location.pathname);
}

window.addEventListener("token-refused", () => {
  if (app.querySelector(".gate")) return;
  token.clear();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(
    app,
    gate(() => location.reload(), REFUSED),
  );
  app.querySelector("input").focus();
});
document.addEventListener("keydown", handleKey);

if (token.get()) enter();
else fill(app, gate(enter));
