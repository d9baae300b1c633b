import { get, path, post } from "../lib/api.js";
import { dialog } from "../lib/dialogs.js";
import { storedSet } from "../lib/differences.js";
import { h, may } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { loadButton } from "../lib/set-files.js";
import { liveState } from "../lib/versions.js";
import { button, card, heading, input, page, table } from "../lib/widgets.js";

async function create() {
  const name = input("Name", "name", { required: true }, "Up to 32 letters, digits, - and _");
  /** @type {Api.Change | undefined} */
  const made = await dialog("New rule set", name, "Create", (fields) => post("/rule-sets", fields));
  if (made) location.assign(path`/rules/${made.name}#Sources`);
}

async function build() {
  /** @type {Api.RuleSetList} */
  const { sets } = await get("/rule-sets");
  return [
    heading(
      "Rule sets",
      loadButton(storedSet, (name) => path`/rules/${name}`),
      may("operator") && button("New rule set", create, "primary"),
    ),
    card(
      "",
      table(
        [
          ["Name", (set) => h("a", { href: path`/rules/${set.name}` }, set.name), "text"],
          ["State", liveState],
          ["Enabled", (set) => count(set.counts.enabled), "number"],
          ["Drop", (set) => count(set.counts.drop), "number.optional"],
          ["Off", (set) => count(set.counts.disabled), "number.optional"],
          ["Version", (set) => set.version, "number.optional"],
          ["Changed", (set) => (set.created ? time(set.created) : "built in"), "optional"],
        ],
        sets,
      ),
    ),
    sets.length === 1 &&
      h(
        "p.muted",
        "starter is a small set for trying things. For real traffic, make a set and give it a feed such as ET Open.",
      ),
  ];
}

addEventListener("tandem-applied", () => page(build));
page(build);
