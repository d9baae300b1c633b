// Where a set's rules come from.

import { post, send, withQuery } from "./api.js";
import { engineSelect } from "./chain-schema.js";
import { dialog } from "./dialogs.js";
import { h, may } from "./dom.js";
import { count, time } from "./format.js";
import { button, card, checkbox, empty, field, input, select, table } from "./widgets.js";

/** @type {Ui.Choice[]} */
const PRESETS = [
  ["et-open", "Emerging Threats Open"],
  ["snort-community", "Snort community rules"],
  ["starter", "Tandem's starter rules"],
  ["", "Another address"],
];

/** @param {Ui.RuleSetPage} context */
async function feedDialog({ address, set }) {
  const own = h(
    ".stack",
    { hidden: true },
    input(
      "Address",
      "address",
      { type: "url", autocomplete: "off" },
      "Credentials in it are never shown again.",
    ),
    input(
      "Authorization header",
      "token",
      { type: "password", autocomplete: "off" },
      "If it needs one.",
    ),
    input(
      "Name",
      "label",
      {},
      "Needed only if another source has the same file name. That name replaces it.",
    ),
    input("Checksum", "checksum", { value: "auto" }, "auto, required, none, or an MD5 or SHA-256."),
  );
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
      h(
        ".fields",
        field("For the engine", await engineSelect(set.engine)),
        input("Update every so many hours", "hours", {
          type: "number",
          min: 0.25,
          step: "any",
          value: 24,
        }),
      ),
      checkbox("Apply each update to live chains", "applies"),
    ],
    "Download",
    (given, wait) =>
      wait(
        post(`${address}/feeds`, {
          url: given.preset || given.address,
          label: given.label || null,
          token: given.token,
          checksum: given.checksum,
          engine: given.engine,
          every_hours: given.hours ? Number(given.hours) : null,
          applies: "applies" in given,
        }),
      ),
  );
}

/** @param {Api.RuleSource} source */
function describe({ location, feed }) {
  const schedule =
    feed?.every_hours && `, every ${feed.every_hours} h${feed.applies ? ", and applied" : ""}`;
  return [
    location,
    feed && h("p.muted", `Checked ${time(feed.checked)}`, schedule),
    feed?.error && h("p.error", feed.error),
  ];
}

/** @param {Ui.RuleSetPage} context */
export function sourcesTab(context) {
  const { address, set } = context;
  /** @param {() => Promise<unknown>} ask */
  const then = (ask) => async () => (await ask()) && context.rebuild();
  const upload = () =>
    dialog(
      "Upload rules",
      input(
        "File",
        "file",
        { type: "file", required: true },
        "A .rules file, or a tar, zip or gzip archive. It replaces any of the same name.",
      ),
      "Import",
      (_, wait, data) => wait(post(`${address}/uploads`, data)),
    );
  const update = async () => {
    await dialog(
      "Update the sources",
      checkbox("Download again, and accept a source that has shrunk", "force"),
      "Update",
      (given, wait) => wait(post(`${address}/update`, { force: "force" in given })),
    );
    await context.rebuild();
  };
  /** @param {string} source */
  const remove = (source) =>
    then(() =>
      dialog(
        `Remove ${source}`,
        h("p", "Its rules leave the set. Your tuning stays."),
        "Remove",
        () => send("DELETE", withQuery(`${address}/sources`, { source })),
      ),
    );
  return card(
    "",
    set.sources.length
      ? table(
          [
            ["Source", (source) => source.name],
            ["From", describe, "text"],
            ["Rules", (source) => source.rules > 0 && count(source.rules), "number"],
            ["", (source) => may("operator") && button("Remove", remove(source.name), "quiet")],
          ],
          set.sources,
        )
      : empty(
          "No sources yet",
          may("admin")
            ? "Add a feed, or upload a file."
            : "Upload a file. An admin can add a feed.",
        ),
    may("operator") &&
      h(
        ".row",
        may("admin") &&
          button(
            "Add a feed",
            then(() => feedDialog(context)),
          ),
        button("Upload rules", then(upload)),
        set.sources.length > 0 && button("Update now", update),
      ),
  );
}
