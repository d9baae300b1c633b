// The REST API.

const csrf = document.querySelector("meta[name=csrf-token]").content;

/** A tagged template that escapes each part of a path. */
export const path = (texts, ...parts) => String.raw(texts, ...parts.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export async function send(method, address, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = { "X-CSRFToken": csrf, ...(isJson && { "Content-Type": "application/json" }) };
  let response;
  try {
    body = isJson ? JSON.stringify(body) : body;
    response = await fetch(`/api/v1${address}`, { method, headers, body });
  } catch {
    throw new Error("Tandem does not answer. Traffic goes on without the web UI.");
  }
  const reply = await response.json().catch(() => ({ error: response.statusText }));
  if (response.ok) return reply;
  if (response.status === 401 && location.pathname !== "/login") {
    location.assign(withQuery("/login", { next: location.pathname + location.search }));
  }
  throw Object.assign(new Error(reply.error), { status: response.status });
}

export const get = (address, query) => send("GET", withQuery(address, query));
export const post = (address, body) => send("POST", address, body);

/** Resolves to a job's result. */
export async function finished(job, onProgress) {
  while (job.state === "running") {
    onProgress(job);
    await new Promise((resolve) => setTimeout(resolve, 300));
    job = await get(path`/jobs/${job.id}`);
  }
  if (job.state === "failed") throw new Error(job.error);
  return job.result;
}
