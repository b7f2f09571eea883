// Numbers, dates and the server's messages as text.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en-US");

export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export const decimal = (value, digits = 2) => value.toFixed(digits).replace("-", "−");

/** The day in UTC, which is also what the prompt block gives. */
export const day = (moment) => (moment ? new Date(moment).toISOString().slice(0, 10) : "");

export const minute = (moment) => `${new Date(moment).toISOString().slice(0, 16).replace("T", " ")} UTC`;

export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 120_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${number(Math.round(milliseconds / 60_000))} min`;
}

export const clip = (text, length) =>
  text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;

/** A message in which `commands` are set as code. Not for a memory's text. */
export const prose = (message) => message.split("`").map((part, n) => (n % 2 ? h("code", part) : part));
