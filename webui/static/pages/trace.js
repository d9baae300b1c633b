import { FieldError, finished, get, path, post, send, withQuery } from "../lib/api.js";
import { fill, h, may } from "../lib/dom.js";
import { loadReasons } from "../lib/drop-reasons.js";
import { clearFieldErrors, showFieldError } from "../lib/field-errors.js";
import { messageOf, plural } from "../lib/format.js";
import { update } from "../lib/refreshing.js";
import { tracedPacket } from "../lib/traced-packet.js";
import { button, card, empty, field, heading, notice, page, select } from "../lib/widgets.js";

const POLL_MILLISECONDS = 300;
const PACKETS_MAX = 250;

const given = new URLSearchParams(location.search);

/**
 * A field whose value the address keeps.
 * @param {string} name
 * @param {string} usual
 * @param {Ui.Attributes<HTMLInputElement>} attributes
 */
function setting(name, usual, attributes) {
  const control = h("input", { name, value: given.get(name) ?? usual, ...attributes });
  control.defaultValue = usual;
  return control;
}

const pattern = setting("pattern", "", {
  placeholder: "tcp from 10.0.0.5 to 192.0.2.1 port 80",
  maxlength: 1000,
});
pattern.classList.add("mono");
const number = { type: "number", required: true };
const count = setting("count", "10", { ...number, min: 1, max: PACKETS_MAX });
const seconds = setting("seconds", "60", { ...number, min: 1, max: 3600 });
const flags = setting("flags", "", { placeholder: "S, or PA with a payload" });
const ttl = setting("ttl", "64", { ...number, min: 0, max: 255 });
const payload = h("input.mono", {
  name: "payload",
  value: history.state?.payload,
  placeholder: String.raw`GET / HTTP/1.1\r\nHost: a\r\n\r\n`,
});
const engines = h("input", { type: "checkbox", checked: history.state?.engines });
const [status, results] = [h(".stack.problems", { role: "status" }), h(".stack")];

/** @type {{address: string, stopping: boolean} | null} */
let running = null;
/** @type {Api.TracedPacket[]} */
let packets = [];

/** @param {string} text */
const say = (text) => update(status, h("p.muted", text));

/**
 * The browser's history keeps what was found, for a return from a packet's links.
 * @param {string} [address]
 */
const remember = (address) =>
  history.replaceState({ packets, payload: payload.value, engines: engines.checked }, "", address);

/** @param {Api.TracedPacket[]} more */
function add(more) {
  if (!more.length) return;
  packets.push(...more);
  results.append(...more.map(tracedPacket));
  remember();
}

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
    add(found.packets);
    say(`${found.text} ${plural(packets.length, "packet")} traced on ${chain}.`);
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
  add([packet]);
  say(`Nothing was sent, and ${chain} is as it was.`);
}

const stop = button(
  "Stop tracing",
  () => running && Object.assign(running, { stopping: true }),
  "",
  {
    hidden: true,
  },
);

/**
 * The API names the part of a trace that is at fault at the start of its message.
 * @param {unknown} error
 */
function atField(error) {
  const [, part, why] = messageOf(error).match(/^(?:the )?(pattern|packet): (.*)$/s) ?? [];
  if (!part) return error;
  const name = why.match(/\b(flags|payload)\b/)?.[1] ?? "pattern";
  return new FieldError(name, why);
}

/** @param {string[]} chains Those that are up. */
function forms(chains) {
  const named = given.get("chain") || chains[0];
  /** @type {Ui.Choice[]} */
  const absent = chains.includes(named) ? [] : [[named, `${named} (not up)`]];
  const chain = select([...absent, ...chains], { name: "chain", value: named });
  const starters = [h("button.primary", "Trace real packets"), h("button", "Describe a packet")];

  /** @param {(chain: string) => Promise<void>} action */
  const submitting = (action) => async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (starters[0].ariaDisabled) return;
    const changed = [pattern, count, seconds, flags, ttl].filter((e) => e.value !== e.defaultValue);
    const query = Object.fromEntries([chain, ...changed].map((each) => [each.name, each.value]));
    packets = [];
    remember(withQuery("/trace", query));
    for (const each of starters) each.ariaDisabled = "true"; // `disabled` would take the focus away
    clearFieldErrors(node);
    fill(results);
    say("Starting…");
    status.scrollIntoView({ block: "nearest" });
    await action(chain.value).catch((error) =>
      fill(status, !showFieldError(node, atField(error)) && notice(messageOf(error), "bad")),
    );
    running = null;
    if (stop.matches(":focus")) starters[0].focus();
    stop.hidden = true;
    for (const each of starters) each.ariaDisabled = null;
  };

  pattern.onkeydown = ({ key }) => {
    if (key === "Enter") starters[0].click();
  };
  payload.oninput = () => Object.assign(engines, { checked: payload.value !== "" });
  const real = h(
    "form.stack",
    h(
      "p.muted",
      "Follows the next packets that fit, and the answers to them. Offloaded flows that fit come back to the front end meanwhile.",
    ),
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
  real.onsubmit = submitting(followPackets);
  described.onsubmit = submitting(describePacket);
  const help =
    "Write it as a firewall rule without its action, such as `udp to any port 53`. Join several with `or`. Leave it empty for every frame.";
  const node = h(
    ".stack.trace",
    card("", field("Chain", chain), field("Pattern", pattern, help)),
    h(".columns", card("Real packets", real), card("A described packet", described)),
  );
  return node;
}

// Otherwise the front end would keep the trace until it had gone unread for ten seconds.
addEventListener("pagehide", () => {
  if (running)
    send("DELETE", withQuery(running.address, { cursor: PACKETS_MAX })).catch(console.error);
});

page(async () => {
  if (!may("operator"))
    return [heading("Trace"), card("", empty("For operators", "A trace needs the role operator."))];
  /** @type {Api.ChainList} */
  const { chains } = await get("/chains");
  const names = chains.filter((each) => each.live).map((each) => each.name);
  if (!names.length) {
    const start = h("a.button.primary", { href: "/chains" }, "Start a chain");
    const about = "A trace shows what each step of a chain that is up does to a packet.";
    return [heading("Trace"), card("", empty("No chain is up", about, start))];
  }
  await loadReasons();
  add(history.state?.packets ?? []);
  if (packets.length)
    say(`${plural(packets.length, "packet")} from your last trace on ${packets[0].chain}.`);
  return [heading("Trace"), forms(names), status, results];
});
