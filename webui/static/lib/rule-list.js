// A set's rules: search, paging, hits, and each one's action.

import { get, send, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { debounced, fill, h, may } from "./dom.js";
import { count } from "./format.js";
import { judgeName, whyRejected } from "./rule-rejections.js";
import { afterChange } from "./versions.js";
import { badge, card, empty, facts, guarded, pager, select, severity, table } from "./widgets.js";

const PAGE = 50;

/** @param {Api.Rule} rule */
export function ruleFacts(rule) {
  /** @param {Api.Rule["references"][number]} reference */
  const link = ({ text, url }) =>
    h("div", url ? h("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : text);
  return [
    h("pre.wrap", rule.text),
    facts([
      ["State", [badge(rule.state), " ", rule.reason]],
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

/** @param {Ui.RuleSetPage} context */
export async function rulesTab(context) {
  const given = new URLSearchParams(location.search);
  const results = h(".stack");
  let offset = 0;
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
    const onchange = guarded(async () => {
      const change = await send("PUT", `${context.address}/rules/${identity}`, {
        action: node.value || null,
      });
      await afterChange(() => context.refresh().then(() => show(offset)), change);
    });
    const node = select(choices, {
      value: rule.state,
      onchange,
      "aria-label": `Action of ${rule.sid}`,
    });
    node.className =
      { drop: "bad", rejected: "bad", off: "muted", silent: "muted" }[rule.state] ?? "";
    return node;
  }

  /** @param {number} from */
  async function show(from) {
    const [mine, query] = [
      ++turn,
      Object.fromEntries(controls.map((each) => [each.name, each.value])),
    ];
    /** @type {{rules: Api.FoundRule[], total: number}} */
    const { rules, total } = await get(`${context.address}/rules`, {
      ...query,
      offset: from,
      limit: PAGE,
    });
    if (mine !== turn) return;
    offset = from;
    history.replaceState(null, "", withQuery(location.pathname, query) + location.hash);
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
      dialog(rule.message || String(rule.sid), ruleFacts(rule));
    };
    fill(
      results,
      table(
        [
          ["Action", action],
          ["SID", (rule) => rule.sid, "mono"],
          [
            "Message",
            (rule) => [
              h("a", { href: "#", onclick: open(rule) }, rule.message || "(none)"),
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

  await show(0);
  return card("", h(".row.search", controls), results);
}
