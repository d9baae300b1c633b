// A set's rules: search, paging, hits, and each one's action.

import { get, send, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { debounced, element, fill, h, may } from "./dom.js";
import { count } from "./format.js";
import { sidOf, textDifference } from "./rule-changes.js";
import { drops, hostsOf } from "./rule-exceptions.js";
import { exceptionDialog, filtersOf, suppressionDialog, thresholdDialog } from "./rule-filters.js";
import { judgeName, whyRejected } from "./rule-rejections.js";
import { afterSave, saveNow } from "./rule-saving.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  guarded,
  pager,
  savedChoice,
  select,
  severity,
  table,
} from "./widgets.js";

const PAGE = 50;

/** @param {Api.Rule} rule */
export function ruleFacts(rule) {
  /** @param {Api.Rule["references"][number]} reference */
  const link = ({ text, url }) =>
    h("div", url ? h("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : text);
  return [
    rule.source_text
      ? textDifference(["In the source", rule.source_text], ["As tuned", rule.text])
      : h("pre.wrap", rule.text),
    facts([
      ["State", [badge(rule.state), " ", rule.reason]],
      rule.source_state !== undefined &&
        rule.source_state !== rule.state && ["In the source", badge(rule.source_state)],
      rule.refusals.length > 0 && [
        "Rejected by",
        rule.refusals.map((each) => h("p", `${judgeName(each)}: ${each.reason}`)),
      ],
      rule.file && ["From", `${rule.file}:${rule.line}`],
      rule.classtype && ["Class", rule.classtype],
      rule.references.length > 0 && ["References", rule.references.map(link)],
    ]),
  ];
}

/**
 * @param {Ui.RuleSetPage} context
 * @param {Api.Rule} rule
 */
async function ruleDialog(context, rule) {
  const { set } = context;
  const tuning = [
    ...filtersOf(set, rule).flatMap((each) => each.lines),
    ...set.exceptions
      .filter(({ gid, sid }) => gid === rule.gid && sid === rule.sid)
      .map((each) => `exception ${hostsOf(each)}`),
  ];
  /** @type {typeof suppressionDialog | undefined} */
  let next;
  /** @type {(label: string, ask: typeof suppressionDialog) => Ui.Content} */
  const offer = (label, ask) =>
    button(label, () => {
      next = ask;
      offers.closest("dialog")?.close();
    });
  const offers = h(
    ".row",
    offer("Suppress", suppressionDialog),
    offer("Limit its rate", thresholdDialog),
    drops(rule) && offer("Let hosts through", exceptionDialog),
  );
  await dialog(rule.message || sidOf(rule), [
    ruleFacts(rule),
    tuning.length > 0 && [
      h("h3", "Its suppressions, thresholds and exceptions"),
      h("pre.wrap", tuning.join("\n")),
    ],
    may("operator") && offers,
  ]);
  if (next) await afterSave(context, await next(context, rule));
}

/** @param {Ui.RuleSetPage} context */
export async function rulesTab(context) {
  const given = new URLSearchParams(location.search);
  const results = h(".stack");
  let turn = 0;
  const search = guarded(() => show(0));
  /**
   * @param {string} name
   * @param {string} label
   */
  const control = (name, label) => ({ name, value: given.get(name) ?? "", "aria-label": label });
  /** @type {Ui.Choice[]} */
  const categories = context.set.categories.map((each) => [
    each.category,
    `${each.category} (${count(each.rules)})`,
  ]);
  const controls = [
    h("input.grow", {
      ...control("q", "Search"),
      type: "search",
      placeholder: "SID, CVE, message or content",
      oninput: debounced(search),
    }),
    select([["", "Every category"], ...categories], {
      ...control("category", "Category"),
      onchange: search,
    }),
    select([["", "Any state"], "alert", "drop", "off", "silent", "rejected"], {
      ...control("state", "State"),
      onchange: search,
    }),
  ];

  /** @param {Api.Rule} rule */
  function action(rule) {
    if (!may("operator")) return badge(rule.state);
    const identity = `${rule.gid}:${rule.sid}`;
    /** @type {Ui.Choice[]} */
    const choices = [...new Set(["alert", "drop", "off", rule.state])];
    if (identity in context.set.overrides) choices.push(["", "as the policy says"]);
    const node = savedChoice(`Action of ${sidOf(rule)}`, choices, rule.state, async (chosen) => {
      element("select", node).focus(); // the redrawn row has no Save button to keep the focus
      const change = await saveNow(
        context,
        context.set.version,
        (basedOn) =>
          send("PUT", withQuery(`${context.address}/rules/${identity}`, basedOn), {
            action: chosen || null,
          }),
        `Set ${sidOf(rule)} to ${chosen || "what the policy says"}`,
      );
      await afterSave(context, change);
      return Boolean(change);
    });
    node.classList.add("rule-action");
    element("select", node).className =
      { drop: "bad", rejected: "bad", off: "muted", silent: "muted" }[rule.state] ?? "";
    return node;
  }

  /**
   * @param {number} from
   * @returns {Promise<void>}
   */
  async function show(from) {
    const [mine, query] = [
      ++turn,
      Object.fromEntries(controls.map((each) => [each.name, each.value])),
    ];
    /** @type {Api.FoundRules} */
    const { rules, total, version } = await get(`${context.address}/rules`, {
      ...query,
      offset: from,
      limit: PAGE,
    });
    if (version !== context.set.version) await context.refresh();
    if (mine !== turn) return;
    if (from > 0 && !rules.length) return show(Math.max(Math.ceil(total / PAGE) - 1, 0) * PAGE);
    const place = withQuery(location.pathname, { ...query, page: from ? from / PAGE + 1 : null });
    history.replaceState(history.state, "", place + location.hash);
    if (!total) {
      const none = !context.set.categories.length;
      return fill(
        results,
        none
          ? empty(
              "This set has no rules",
              "Add a feed or a file under Sources, or write your own under Local.",
            )
          : empty("No rule fits", "Try fewer words, or another state."),
      );
    }
    /** @type {(rule: Api.Rule) => (event: Event) => void} */
    const open = (rule) => (event) => {
      event.preventDefault();
      guarded(ruleDialog)(context, rule);
    };
    fill(
      results,
      table(
        [
          ["Action", action],
          ["SID", sidOf, "mono"],
          [
            "Message",
            (rule) => [
              h(
                "a",
                { href: "#", onclick: open(rule), "data-key": sidOf(rule) },
                rule.message || "(none)",
              ),
              rule.source_state && [" ", badge("tuned")],
              whyRejected(rule),
            ],
            "text",
          ],
          ["Category", (rule) => rule.category, "optional"],
          ["Severity", (rule) => severity(rule.severity), "optional"],
          [
            "Hits",
            (rule) =>
              rule.hits
                ? h(
                    "a",
                    {
                      href: withQuery("/alerts", {
                        sid: rule.sid,
                        since: "all",
                        acknowledged: "any",
                      }),
                    },
                    count(rule.hits),
                  )
                : h("span.muted", 0),
            "number",
          ],
        ],
        rules,
      ),
      pager(from, PAGE, total, show),
    );
  }

  const number = Number(given.get("page"));
  await show(Number.isInteger(number) && number > 0 && number < 1e6 ? (number - 1) * PAGE : 0);
  return card("", h(".row.search", controls), results);
}
