// What can be done about an alert: blocking one of its addresses, and tuning its rule.

import { FieldError, get, path, post, send } from "./api.js";
import { dialog, report } from "./dialogs.js";
import { storedSet } from "./differences.js";
import { fill, h, ownMember } from "./dom.js";
import { address, duration } from "./format.js";
import { drops, exceptionCommentField, exceptionOffer } from "./rule-exceptions.js";
import { changeAndApply } from "./versions.js";
import { button, field, notice, select } from "./widgets.js";

/** @type {Ui.Choice[]} */
const DURATIONS = [
  [3600, "1 hour"],
  [600, "10 minutes"],
  [86400, "1 day"],
  [604800, "7 days"],
];

/** @type {Record<Api.End, string>} */
const ENDS = { src: "source", dest: "destination" };

/** @type {Record<Api.Party["role"], {name: string, blocking?: string}>} */
const ROLES = {
  outside: { name: "outside" },
  protected: {
    name: "protected",
    blocking:
      "is a host that this chain protects. A block cuts it off from everyone beyond the chain",
  },
  router: {
    name: "the chain's router",
    blocking: "is the router that this chain sends through. A block may cut off every host inside",
  },
  shared: {
    name: "not one host",
    blocking:
      "is not one host's address. A block stops every host's broadcasts or multicasts to it",
  },
  own: { name: "the chain's own" },
};

/**
 * @param {Api.Alert} alert
 * @returns {Promise<Api.Parties>}
 */
export const partiesOf = (alert) => get(path`/alerts/${alert.id}/parties`);

/** @param {string} own An address to which the chain translates. */
export const forEveryHost = (own) =>
  notice(`${own} is the chain's own, so this holds for every host behind it.`, "bad");

/**
 * A select, and below it what its present choice would do.
 * @param {string} label
 * @param {string} name
 * @param {Ui.Choice[]} choices
 * @param {(value: string) => Ui.Content} explain
 */
export function explainedChoice(label, name, choices, explain) {
  const effect = h(".stack", { role: "status" });
  const show = () => fill(effect, explain(control.value));
  const control = select(choices, { name, onchange: show });
  show();
  return [field(label, control), effect];
}

/**
 * An address is chosen beforehand only if it is the one outside party.
 * @param {Api.Alert} alert
 */
export async function block(alert) {
  const { chain } = alert;
  const title = "Block an address";
  const { is_up: isUp, parties } = await partiesOf(alert);
  const offered = parties.filter((each) => each.role !== "own");
  if (!isUp) return dialog(title, h("p", `The chain ${chain} is not up, so it cannot block.`));
  if (!offered.length)
    return dialog(title, h("p", `This alert has only ${chain}'s own addresses.`));
  /** @type {{blocks: {address: string, seconds: number}[]}} */
  const { blocks } = await get(path`/chains/${chain}/blocks`);
  /** @type {Ui.Choice[]} */
  const choices = offered.map((each) => [
    each.address,
    `${each.address}: the ${ENDS[each.end]}, ${ROLES[each.role].name}`,
  ]);
  const outside = offered.filter((each) => each.role === "outside").length;
  if (outside !== 1) choices.unshift(["", "Choose an address"]);
  const unclear = outside
    ? `Neither address is in the home network of ${chain}, so either may be a host of yours.`
    : `Neither address is an outside host, by the home network of ${chain}.`;
  const where = ownMember ? ", on every member that has it up," : "";
  /** @param {string} chosen */
  function explain(chosen) {
    const party = offered.find((each) => each.address === chosen);
    if (!party) return h("p", unclear);
    const { blocking } = ROLES[party.role];
    const left = blocks.find((each) => address(each.address) === chosen)?.seconds;
    return [
      blocking && notice(`${chosen} ${blocking}.`, "bad"),
      left
        ? notice(`It is blocked already, for ${duration(left)} more. This replaces that.`)
        : null,
      h(
        "p",
        `The chain ${chain}${where} will at once drop every packet from and to ${chosen}, on any ` +
          "port. Its open connections are cut. No other change is applied.",
      ),
    ];
  }
  const done = await dialog(
    title,
    [
      explainedChoice("Address", "address", choices, explain),
      field("For", select(DURATIONS, { name: "seconds" })),
      parties
        .filter((each) => each.role === "own")
        .map((each) => h("p.muted", `${each.address} is the chain's own, and is not offered.`)),
    ],
    "Block",
    async (given) => {
      if (!given.address) throw new FieldError("address", "Choose the address to block.");
      /** @type {Api.Change} */
      const made = await post(path`/chains/${chain}/blocks`, given);
      return { made, blocked: given.address };
    },
  );
  if (done) await report(`${done.blocked} is blocked`, done.made);
}

/**
 * The ends as the engine saw them, since a rule knows no others.
 * @param {Api.Alert} alert
 * @param {(host: string, end: Api.End) => string} effect
 * @param {[text: string, effect: string]} [everyone] A last choice, of no end.
 */
async function endChoice(alert, effect, everyone) {
  const { parties } = await partiesOf(alert);
  const ends = /** @type {Api.End[]} */ (["src", "dest"])
    .map((end) => ({ end, host: address(alert[`${end}_ip`]) }))
    .filter(({ host }) => host)
    .map((each) => ({ ...each, role: parties.find((p) => p.address === each.host)?.role }));
  /** @type {Ui.Choice[]} */
  const choices = ends.map(({ end, host, role }) => [
    end,
    `The ${ENDS[end]}, ${host}${role ? ` (${ROLES[role].name})` : ""}`,
  ]);
  if (everyone) choices.push(["", everyone[0]]);
  return explainedChoice(everyone ? "For" : "Host", "end", choices, (value) => {
    const chosen = ends.find(({ end }) => end === value);
    if (!chosen) return h("p", everyone?.[1]);
    return [
      h("p", effect(chosen.host, chosen.end)),
      chosen.role === "own" && forEveryHost(chosen.host),
    ];
  });
}

/**
 * @param {Api.Alert} alert
 * @param {Api.Rule & {set: string}} rule
 * @param {() => unknown} redraw
 */
export function tuningButtons(alert, rule, redraw) {
  const { gid, sid } = rule;
  const set = storedSet(rule.set);
  /**
   * @param {string} title
   * @param {Ui.Content} content
   * @param {(given: Ui.Fields) => Promise<Api.Change>} change
   */
  async function tune(title, content, change) {
    const about = h("p.muted", `${rule.message} (SID ${sid}), in the rule set ${rule.set}.`);
    if (await changeAndApply(set, title, [about, content], change)) await redraw();
  }
  /** @param {string} end */
  const hostAt = (end) => address(end === "src" ? alert.src_ip : alert.dest_ip);
  /**
   * @param {"off" | "drop"} action
   * @param {string} title
   * @param {Ui.Content} effect
   */
  const setTo = (action, title, effect) =>
    button(title, () =>
      tune(title, effect, () => send("PUT", `${set.address}/rules/${gid}:${sid}`, { action })),
    );
  /** @type {(given: Ui.Fields) => Promise<Api.Change>} */
  const addException = async ({ end, comment }) => {
    if (!end) throw new FieldError("end", "Choose the host to let through, or disable the rule.");
    return post(`${set.address}/exceptions`, { gid, sid, ip: hostAt(end), comment });
  };
  /** @param {string} host */
  const excepted = (host) => `This rule will neither drop nor alert on packets from or to ${host}.`;
  const letThrough = async () =>
    tune(
      "Let a host through",
      [await endChoice(alert, excepted), exceptionCommentField()],
      addException,
    );

  async function suppress() {
    const form = h(".stack");
    const isException = () => Boolean(form.querySelector("[name=except]:checked"));
    const choice = await endChoice(
      alert,
      (host, end) =>
        isException()
          ? excepted(host)
          : `This rule will raise no alert for packets ${end === "src" ? "from" : "to"} ${host}.`,
      ["Every address", "This rule will raise no alert at all."],
    );
    fill(form, choice, drops(rule) && exceptionOffer());
    form
      .querySelector("[name=except]")
      ?.addEventListener("change", () =>
        form.querySelector("select")?.dispatchEvent(new Event("change")),
      );
    await tune("Suppress", form, (given) => {
      if (given.except) return addException(given);
      const { end } = given;
      const track = end === "src" ? "by_src" : "by_dst";
      const hosts = end && { ip: hostAt(end), track };
      return post(`${set.address}/suppressions`, { gid, sid, ...hosts });
    });
  }

  return [
    drops(rule) && Boolean(alert.src_ip) && button("Let a host through", letThrough),
    button("Suppress", suppress),
    rule.state !== "off" &&
      setTo("off", "Disable the rule", [
        h("p", "This rule will neither alert nor drop, for any host."),
        drops(rule) && notice("It drops now. What it matches will pass."),
      ]),
    rule.state !== "drop" &&
      setTo(
        "drop",
        "Make it drop",
        h(
          "p",
          "Steps in ips mode will drop what it matches, for any host, and cut that connection.",
        ),
      ),
  ];
}
