import { get, path, post } from "../lib/api.js";
import { dialog } from "../lib/dialogs.js";
import { storedSet } from "../lib/differences.js";
import { fill, h, may } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { loadButton } from "../lib/set-files.js";
import { usingChains } from "../lib/set-review.js";
import { liveState } from "../lib/versions.js";
import {
  button,
  card,
  guarded,
  heading,
  input,
  isHeld,
  page,
  repeat,
  table,
} from "../lib/widgets.js";

async function create() {
  const name = input("Name", "name", { required: true }, "Up to 32 letters, digits, - and _");
  /** @type {Api.Change | undefined} */
  const made = await dialog("New rule set", name, "Create", (fields) => post("/rule-sets", fields));
  if (made) location.assign(path`/rules/${made.name}#Sources`);
}

const shown = h(".stack");
let drawn = "";

async function refresh() {
  /** @type {Api.RuleSetList} */
  const { sets } = await get("/rule-sets");
  if (JSON.stringify(sets) === drawn || isHeld(shown)) return;
  drawn = JSON.stringify(sets);
  fill(
    shown,
    card(
      "",
      table(
        [
          ["Name", (set) => h("a", { href: path`/rules/${set.name}` }, set.name), "text"],
          [
            "Used by",
            (set) => (set.chains.length ? usingChains(set) : h("span.muted", "no chain")),
          ],
          ["Enabled", (set) => count(set.counts.enabled), "number"],
          ["Drop", (set) => count(set.counts.drop), "number.optional"],
          ["Off", (set) => count(set.counts.disabled), "number.optional"],
          ["Version", (set) => [set.version, " ", set.running.length > 0 && liveState(set)]],
          ["Changed", (set) => (set.created ? time(set.created) : "built in"), "optional"],
        ],
        sets,
      ),
    ),
    sets.length === 1 &&
      h(
        "p.muted",
        "The set starter is a small one for trying things. For real traffic, make a set and give it a feed such as ET Open.",
      ),
  );
}

async function build() {
  await refresh();
  return [
    heading(
      "Rule sets",
      loadButton(storedSet, (name) => path`/rules/${name}`),
      may("operator") && button("New rule set", create, "primary"),
    ),
    shown,
  ];
}

addEventListener("tandem-applied", guarded(refresh));
await page(build);
repeat(10, refresh).catch(console.error);
