import { path } from "../lib/api.js";
import { fill, h, may } from "../lib/dom.js";
import { bits } from "../lib/format.js";
import { deliversNothing, stateOf, watchChains } from "../lib/health.js";
import { update } from "../lib/refreshing.js";
import { startOrStop } from "../lib/start-stop.js";
import { badge, card, empty, heading, isHeld, notice, page, table } from "../lib/widgets.js";

/** @typedef {import("../lib/health.js").Chain} Chain */

const compose = () => may("operator") && h("a.button.primary", { href: "/compose" }, "New chain");

/** @param {Chain} chain */
function appliedOf({ status, summary }) {
  if (!status || !summary) return false;
  return [
    summary.applied ? `version ${summary.applied}` : "",
    summary.file && h("span.muted", " from ", h("span.mono", summary.file)),
    summary.unapplied.length > 0 &&
      h("p", badge("not applied"), ` ${summary.unapplied.join(", ")}`),
  ];
}

/**
 * Its cells change in place, so that it holds still.
 * @param {string} name
 */
function chainRow(name) {
  const [state, problems, applied] = [h("span"), h(".muted"), h("div")];
  const [received, delivered, saved] = [h("span"), h("span"), h("span")];
  const action = startOrStop(name);

  /** @param {Chain} chain */
  function show(chain) {
    const { status, summary } = chain;
    const rates = status?.rates;
    action.show(Boolean(status));
    update(state, stateOf(status));
    update(
      problems,
      status?.causes.map((cause) => h("div", cause.problem)),
    );
    update(received, rates && bits(rates.bytes_in * 8));
    update(
      delivered,
      rates?.bytes_out !== undefined &&
        !status?.ports.span &&
        (deliversNothing(rates) ? h("strong.bad", "nothing") : bits(rates.bytes_out * 8)),
    );
    update(saved, summary?.version ? `version ${summary.version}` : "");
    update(applied, appliedOf(chain));
  }

  /** @param {string} text */
  function blank(text) {
    update(state, badge(text, "warn"));
    for (const each of [problems, received, delivered, saved, applied]) update(each);
    action.show(null);
  }
  return { name, state, problems, received, delivered, saved, applied, action, show, blank };
}

const [warning, list, adding] = [h(".problems", { role: "status" }), h("div"), h("span")];
/** @type {ReturnType<typeof chainRow>[]} */
let rows = [];

const chainTable = () =>
  table(
    [
      ["Name", ({ name }) => h("a", { href: path`/chains/${name}` }, name)],
      ["State", (row) => [row.state, row.problems], "chain-state"],
      ["Received", (row) => row.received, "number.rate"],
      ["Delivered", (row) => row.delivered, "number.rate"],
      ["Saved", (row) => row.saved],
      ["Applied", (row) => row.applied, "text"],
      ["", (row) => row.action.node, "action"],
    ],
    rows,
  );

/** @param {Chain[]} chains */
function show(chains) {
  /** @param {{name: string}[]} some */
  const names = (some) => some.map(({ name }) => name).join();
  if (names(chains) !== names(rows) && !isHeld(list)) {
    rows = chains.map(({ name }) => rows.find((row) => row.name === name) ?? chainRow(name));
    fill(list, chainTable());
  }
  if (!rows.length)
    update(
      list,
      empty("No chains yet", "Start from a template, or paste a chain file.", compose()),
    );
  for (const row of rows) {
    const chain = chains.find(({ name }) => name === row.name);
    if (chain) row.show(chain);
    else row.blank("deleted");
  }
  update(warning);
  update(adding, rows.length > 0 && compose());
}

/** @param {string} why */
function lose(why) {
  for (const row of rows) row.blank("unknown");
  if (!rows.length) update(list);
  update(warning, notice(`The chains' state is not known: ${why}`));
}

page(async () => {
  await watchChains(show, lose);
  return [heading("Chains", adding), card("", warning, list)];
});
