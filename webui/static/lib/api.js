// The REST API.

import { element } from "./dom.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */

let csrf = element("meta[name=csrf-token]").getAttribute("content") ?? "";

/** An error that a form shows beside the control of this name. */
export class FieldError extends Error {
  /**
   * @param {string} field
   * @param {string} message
   */
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

/** A request that the API has refused. */
export class ApiError extends FieldError {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status, field = "") {
    super(field, message);
    this.status = status;
  }
}

let askToLogIn = async () => false;
/** @type {Promise<boolean> | undefined} */
let asking;
let wasDeclined = false;

/** @param {() => Promise<boolean>} ask Resolves to whether the user has logged in again. */
export function whenLoggedOut(ask) {
  askToLogIn = ask;
}

/** All requests that find the log-in ended wait for one question. */
export function logBackIn() {
  asking ??= askToLogIn().then((done) => {
    [asking, wasDeclined] = [undefined, !done];
    return done;
  });
  return asking;
}

/** Who is logged in now. It also renews the token that each change must carry. */
export async function refreshSession() {
  /** @type {{user: {name: string} | null, csrf: string}} */
  const session = await get("/session");
  csrf = session.csrf;
  return session.user;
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
  if (response.status !== 401 || address === "/session")
    throw new ApiError(reply.error, response.status, reply.field);
  // Once the user has closed the question, a page's own refreshing does not ask it again.
  if (!(wasDeclined && method === "GET") && (await logBackIn())) return send(method, address, body);
  throw new ApiError("You are logged out.", response.status);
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
