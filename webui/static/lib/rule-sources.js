// Where a set's rules come from.

import { post } from "./api.js";
import { engineSelect } from "./chain-schema.js";
import { dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { feedAddressFields, feedRequest, scheduleFields, sourcesCard } from "./sources.js";
import { checkbox, field, input, select } from "./widgets.js";

/** @type {Ui.Choice[]} */
const PRESETS = [
  ["et-open", "Emerging Threats Open"],
  ["snort-community", "Snort community rules"],
  ["starter", "Tandem's starter rules"],
  ["", "Another address"],
];

const replacingFields = () =>
  h(
    "details",
    h("summary", "If it replaces a source"),
    checkbox("Keep an earlier edition under another name as well", "keep_both", { value: "true" }),
    checkbox("Accept it even if it has under half of the rules", "force", { value: "true" }),
  );

/** @param {Ui.RuleSetPage} context */
async function feedDialog({ address, set }) {
  const own = h(".stack", { hidden: true }, feedAddressFields());
  return dialog(
    "Add a feed",
    [
      field(
        "Feed",
        select(PRESETS, {
          name: "preset",
          onchange: ({ target }) => {
            own.hidden = target.value !== "";
          },
        }),
      ),
      own,
      field("For the engine", await engineSelect(set.engine)),
      scheduleFields(24, false),
      replacingFields(),
    ],
    "Download",
    (given, wait) =>
      wait(
        post(`${address}/feeds`, {
          ...feedRequest(given),
          url: given.preset || given.address,
          engine: given.engine,
          keep_both: "keep_both" in given,
          force: "force" in given,
          based_on: set.version,
        }),
      ),
  );
}

/** @param {Ui.RuleSetPage} context */
const uploadDialog = ({ address, set }) =>
  dialog(
    "Upload rules",
    [
      input(
        "File",
        "file",
        { type: "file", required: true },
        "A .rules file, or a tar, zip or gzip archive. It replaces a source of the same name, or an earlier edition of itself.",
      ),
      replacingFields(),
    ],
    "Import",
    (_, wait, data) => {
      data.set("based_on", String(set.version));
      return wait(post(`${address}/uploads`, data));
    },
  );

/** @param {Ui.RuleSetPage} context */
export const sourcesTab = (context) =>
  sourcesCard(context, context.set.sources, {
    size: ["Rules", (source) => source.rules > 0 && count(source.rules), "number"],
    removal: "Its rules leave the set. Your tuning stays.",
    addFeed: () => feedDialog(context),
    uploadLabel: "Upload rules",
    upload: () => uploadDialog(context),
  });
