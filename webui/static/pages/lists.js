import { get, path } from "../lib/api.js";
import { storedList } from "../lib/differences.js";
import { h, may } from "../lib/dom.js";
import { listPath } from "../lib/links.js";
import { holdings } from "../lib/list-kinds.js";
import { newListDialog } from "../lib/list-sources.js";
import { whyNotInForce } from "../lib/list-use.js";
import { loadButton } from "../lib/set-files.js";
import { failingFeeds } from "../lib/sources.js";
import { liveState } from "../lib/versions.js";
import { badge, button, card, empty, heading, page, table } from "../lib/widgets.js";

/** @param {Api.ListSummary} list */
function state(list) {
  const why = whyNotInForce(list);
  return [
    h("p", why ? [badge("not in force", "warn"), " ", h("span.muted", why)] : liveState(list)),
    failingFeeds(list.failing),
  ];
}

/** @param {Api.ListSummary} list */
const chains = ({ users }) =>
  [...new Set(users.map((user) => user.chain))].map((name, index) => [
    index > 0 && ", ",
    h("a", { href: path`/chains/${name}` }, name),
  ]);

async function build() {
  /** @type {Api.Lists} */
  const { lists } = await get("/lists");
  const create = async () => {
    const made = await newListDialog(lists.map((list) => list.name));
    if (made) location.assign(listPath(made.name));
  };
  const add = may("operator") && button("New list", create, "primary");
  const about =
    "A list holds addresses, domains, URLs, fingerprints or file hashes from a feed, a file or your keyboard. A chain can alert on them or drop them, and you write no rule.";
  return [
    heading("Lists", loadButton(storedList, listPath), lists.length > 0 && add),
    card(
      "",
      lists.length
        ? table(
            [
              ["Name", ({ name }) => h("a", { href: listPath(name) }, name)],
              ["State", state, "text"],
              ["Chains", chains],
              ["Holds", holdings, "optional"],
              ["Action", (list) => list.kind !== "ports" && badge(list.action)],
              ["Version", (list) => list.version, "number.optional"],
            ],
            lists,
          )
        : empty("No lists yet", about, add),
    ),
  ];
}

addEventListener("tandem-applied", () => page(build));
page(build);
