import { finished, get, path, post, send, withQuery } from "../lib/api.js";
import { fill, h, may } from "../lib/dom.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { messageOf, plural } from "../lib/format.js";
import { tracedPacket } from "../lib/traced-packet.js";
import { button, card, empty, field, heading, notice, page, select } from "../lib/widgets.js";

const POLL_MILLISECONDS = 300;

const given = new URLSearchParams(location.search);
const pattern = h("input.mono", {
  value: given.get("pattern"),
  placeholder: "tcp from 10.0.0.5 to 192.0.2.1 port 80",
  maxlength: 1000,
});
const count = h("input", { type: "number", value: "10", min: 1, max: 250 });
const seconds = h("input", { type: "number", value: "60", min: 1, max: 3600 });
const flags = h("input", { placeholder: "S, or PA with a payload" });
const ttl = h("input", { type: "number", value: "64", min: 0, max: 255 });
const payload = h("input.mono", { placeholder: String.raw`GET / HTTP/1.1\r\nHost: a\r\n\r\n` });
const engines = h("input", { type: "checkbox" });
const [status, results] = [h(".stack", { role: "status" }), h(".stack")];

/** @type {{address: string, stopping: boolean} | null} */
let running = null;

/** @param {string} text */
const say = (text) => fill(status, h("p.muted", text));

/** @param {string} chain */
async function followPackets(chain) {
  const wanted = { pattern: pattern.value, count: +count.value, seconds: +seconds.value };
  /** @type {Api.Trace} */
  const { id } = await post(path`/chains/${chain}/traces`, wanted);
  running = { address: path`/chains/${chain}/traces/${id}`, stopping: false };
  stop.hidden = false;
  /** @type {number | null} */
  let cursor = 0;
  while (cursor !== null) {
    const method = running.stopping ? "DELETE" : "GET";
    /** @type {Api.TracePage} */
    const found = await send(method, withQuery(running.address, { cursor }));
    results.append(...found.packets.map(tracedPacket));
    say(`${found.text} ${plural(results.childElementCount, "packet")} traced.`);
    cursor = found.next;
    if (cursor !== null && !found.packets.length)
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

/** @param {string} chain */
async function describePacket(chain) {
  const address = path`/chains/${chain}/described-packet`;
  const description = {
    packet: pattern.value,
    flags: flags.value || null,
    ttl: +ttl.value,
    payload: payload.value,
  };
  /** @type {Api.TracedPacket} */
  const packet = engines.checked
    ? await finished(await post(`${address}/engines`, description), (job) => say(job.stage))
    : await post(address, description);
  fill(results, tracedPacket(packet));
  say("Nothing was sent, and the chain is as it was.");
}

const stop = button("Stop", () => running && Object.assign(running, { stopping: true }), "", {
  hidden: true,
});

/** @param {string[]} chains */
function forms(chains) {
  const named = given.get("chain") ?? "";
  const chain = select(chains, { value: chains.includes(named) ? named : chains[0] });
  const starters = [h("button.primary", "Trace real packets"), h("button", "Describe a packet")];
  if (named && !chains.includes(named)) fill(status, notice(`chain ${named} is not up.`, "warn"));

  /** @param {(chain: string) => Promise<void>} action */
  const submitting = (action) => async (/** @type {Event} */ event) => {
    event.preventDefault();
    const query = { chain: chain.value, pattern: pattern.value };
    history.replaceState(null, "", withQuery("/trace", query));
    for (const each of starters) each.disabled = true;
    fill(results);
    say("Starting…");
    await action(chain.value).catch((error) => fill(status, notice(messageOf(error), "bad")));
    running = null;
    stop.hidden = true;
    for (const each of starters) each.disabled = false;
  };

  pattern.onkeydown = (event) => event.key === "Enter" && starters[0].click();
  payload.oninput = () => Object.assign(engines, { checked: payload.value !== "" });
  const live = h(
    "form.stack",
    h("p.muted", "Follows the next packets that fit, and the answers to them."),
    h(".fields", field("Packets", count), field("Seconds", seconds)),
    h(".row", starters[0], stop),
  );
  const described = h(
    "form.stack",
    h("p.muted", "Sends nothing. The pattern must have both addresses, and the destination port."),
    h(".fields", field("TCP flags", flags), field("TTL", ttl)),
    field("Payload", payload),
    h("label.check", engines, "Have each engine judge it in a private replay, which takes longer"),
    h(".row", starters[1]),
  );
  live.onsubmit = submitting(followPackets);
  described.onsubmit = submitting(describePacket);
  const help = "As a step's match. Join several with or. Leave it empty for every frame.";
  return [
    card("", field("Chain", chain), field("Pattern", pattern, help)),
    h(".columns", card("Real packets", live), card("A described packet", described)),
  ];
}

// Otherwise the front end would keep the trace until it had gone unread for ten seconds.
addEventListener("pagehide", () => {
  if (running) send("DELETE", withQuery(running.address, { cursor: 250 })).catch(console.error);
});

page(async () => {
  /** @type {Api.ChainList} */
  const { chains } = await get("/chains");
  const names = chains.filter((each) => each.live).map((each) => each.name);
  if (!may("operator"))
    return [heading("Trace"), card("", empty("For operators", "A trace needs the role operator."))];
  if (!names.length)
    return [
      heading("Trace"),
      card("", empty("No chain is up", "A trace shows what a live chain does to a packet.")),
    ];
  await loadReasons();
  return [heading("Trace"), forms(names), status, results];
});
