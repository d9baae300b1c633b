// What a chain's rolling capture holds of a connection.

import { get } from "./api.js";
import { h, may } from "./dom.js";
import { duration, messageOf, plural, size } from "./format.js";
import { connectionPath } from "./links.js";
import { notice, prose } from "./widgets.js";

/**
 * Resolves to the reason if it cannot be read, since the rest of a page is of use without it.
 * @param {string} chain
 * @param {number} flowId
 * @returns {Promise<Api.CapturedConnection | string>}
 */
export function captureOf(chain, flowId) {
  /** @type {Promise<Api.CapturedConnection>} */
  const found = get(`${connectionPath(chain, flowId)}/capture`);
  return found.catch(messageOf);
}

/**
 * How much of it there is, what is absent and why, and the download.
 * @param {string} chain
 * @param {number} flowId
 * @param {Api.CapturedConnection | string} capture
 */
export function captureOffer(chain, flowId, capture) {
  if (typeof capture === "string") return notice(capture, "bad");
  const { packets, bytes, first, last, whole, omissions } = capture;
  const absent = omissions.map((each) => h(packets ? "p.warn" : "p.muted", prose(each.text)));
  if (!packets) return absent;
  const href = `/api/v1${connectionPath(chain, flowId)}/pcap`;
  return [
    h(
      "p",
      `${plural(packets, "packet")}, ${size(bytes)}, in ${duration((last ?? 0) - (first ?? 0))}.`,
    ),
    absent,
    may("operator")
      ? h(
          "div",
          h(
            "a.button.primary",
            { href, download: true },
            `Download ${whole ? "the whole connection" : "what is captured"}`,
          ),
        )
      : h("p.muted", "An operator can download them."),
  ];
}
