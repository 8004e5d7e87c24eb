// @ts-check
// The page's requests to the server.

/** A path is percent-encoded, since a name need not be UTF-8.
 * @typedef {{session: string, path: string}} Place */

/** The code of a request that got no answer. */
export const unanswered = "unanswered";

export class Refusal extends Error {
  /**
   * @param {{code: string, message: string}} error
   * @param {boolean} [mayBeDone] whether the request may have taken effect all the same
   */
  constructor(error, mayBeDone = false) {
    super(error.message);
    this.code = error.code;
    this.mayBeDone = mayBeDone;
  }
}

/**
 * @param {unknown} error
 * @param {string[]} codes
 * @returns {error is Refusal}
 */
export const refused = (error, ...codes) => error instanceof Refusal && codes.includes(error.code);

/** @param {string} session */
export const sessionURL = (session) => `sessions/${encodeURIComponent(session)}`;

/** Looking at files never begins a session.
 * @param {Place} place
 * @param {string} route
 */
export const filesURL = ({ session, path }, route) => `${sessionURL(session)}/files${route}?create=false&path=${path}`;

/**
 * @typedef {object} Options
 * @property {Blob} [body]
 * @property {Record<string, string>} [headers]
 * @property {(fraction: number) => void} [onProgress] hears how much of the body has been sent
 * @property {(notice: string) => void} [onLoss] hears that the sandbox is a new one
 */

/** Returns the body of the answer. Unlike fetch, XMLHttpRequest tells how far an upload got.
 * @param {string} method
 * @param {string} url
 * @param {Options} [options]
 * @returns {Promise<Blob>}
 */
export async function request(method, url, { body, headers, onProgress, onLoss } = {}) {
  const xhr = new XMLHttpRequest();
  xhr.open(method, url);
  xhr.responseType = "blob";
  for (const [name, value] of Object.entries({ ...headers, Authorization: `Bearer ${sessionStorage.getItem("token")}` })) {
    xhr.setRequestHeader(name, value);
  }
  let sent = !body?.size;
  xhr.upload.onprogress = ({ loaded, total }) => {
    if (!loaded) return;
    sent ||= loaded === total;
    onProgress?.(loaded / total);
  };
  await new Promise((resolve) => {
    xhr.onloadend = resolve;
    xhr.send(body);
  });
  const mayBeDone = sent && method !== "GET";
  if (xhr.status === 0) throw new Refusal({ code: unanswered, message: "The server is unreachable." }, mayBeDone);

  const notice = xhr.getResponseHeader("Paddock-State-Lost");
  if (notice) onLoss?.(notice);
  if (xhr.status < 300) return xhr.response;
  const answer = await json(xhr.response).catch(() => null);
  if (answer?.error)
    throw new Refusal(answer.error, mayBeDone && ["unreachable", "timeout", "canceled"].includes(answer.error.code));
  // It is a proxy that answered.
  if (xhr.status < 500) throw new Refusal({ code: "", message: `The request was refused with status ${xhr.status}.` });
  throw new Refusal({ code: unanswered, message: `The server is unreachable (status ${xhr.status}).` }, mayBeDone);
}

/** @param {Blob} body */
export const json = async (body) => JSON.parse(await body.text());
