// The REST API.

import { element } from "./dom.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */

const csrf = element("meta[name=csrf-token]").getAttribute("content") ?? "";

/** A request that the API has refused. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * A tagged template that escapes each part of a path.
 * @param {TemplateStringsArray} texts
 * @param {(string | number)[]} parts
 */
export const path = (texts, ...parts) => String.raw(texts, ...parts.map(encodeURIComponent));

/**
 * Leaves out the parameters that are empty.
 * @param {string} address
 * @param {Query} query
 */
export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return given.length
    ? `${address}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`
    : address;
}

/**
 * The caller declares the reply's type, from those in webui/types.
 * @template [Reply=Api.Change]
 * @param {"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} method
 * @param {string} address
 * @param {object} [body]
 * @returns {Promise<Reply>}
 */
export async function send(method, address, body) {
  const payload = body instanceof FormData ? body : JSON.stringify(body);
  const isJson = typeof payload === "string";
  const headers = { "X-CSRFToken": csrf, ...(isJson && { "Content-Type": "application/json" }) };
  const response = await fetch(`/api/v1${address}`, { method, headers, body: payload }).catch(
    (cause) => {
      throw new Error("Tandem does not answer. Traffic goes on without the web UI.", { cause });
    },
  );
  const reply = await response.json().catch(() => ({ error: response.statusText }));
  if (response.ok) return reply;
  if (response.status === 401 && location.pathname !== "/login") {
    location.assign(withQuery("/login", { next: location.pathname + location.search }));
  }
  throw new ApiError(reply.error, response.status);
}

/**
 * @template Reply
 * @param {string} address
 * @param {Query} [query]
 * @returns {Promise<Reply>}
 */
export const get = (address, query) => send("GET", withQuery(address, query));

/**
 * @template [Reply=Api.Change]
 * @param {string} address
 * @param {object} [body]
 * @returns {Promise<Reply>}
 */
export const post = (address, body) => send("POST", address, body);

/**
 * Resolves to a job's result.
 * @template Result
 * @param {Api.Job<Result>} job
 * @param {(job: Api.Job<Result>) => void} onProgress
 */
export async function finished(job, onProgress) {
  while (job.state === "running") {
    onProgress(job);
    await new Promise((resolve) => setTimeout(resolve, 300));
    job = await get(path`/jobs/${job.id}`);
  }
  if (job.state === "failed") throw new Error(job.error);
  return job.result;
}
