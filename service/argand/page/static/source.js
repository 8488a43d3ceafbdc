// This module makes the page's requests to its server. A report has `report_source.js` in its place.

import { parameters } from "./choice.js";

const DEADLINE_MS = { overview: 10_000 };

export const report = null;

/** Return the answer, or null if there is no such thing. */
export async function ask(route, question = {}) {
  const signal = AbortSignal.timeout(DEADLINE_MS[route] ?? 30_000);
  const reply = await fetch(`api/${route}?${parameters(question)}`, { signal });
  if (!reply.ok && reply.status !== 404) throw new Error(await reply.text());
  return reply.json();
}

export async function act(action, token) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const reply = await fetch("api/actions", { method: "POST", headers, body: JSON.stringify(action) });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()).outcomes;
}
