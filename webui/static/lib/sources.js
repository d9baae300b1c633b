// The sources and feeds of a rule set or a list.

import { post, send, withQuery } from "./api.js";
import { dialog } from "./dialogs.js";
import { h, may } from "./dom.js";
import { sentence, time } from "./format.js";
import { afterChange } from "./versions.js";
import { badge, button, card, checkbox, empty, facts, input, table } from "./widgets.js";

/**
 * A feed's address, and what else it takes to download it.
 * @param {Ui.Content[]} rare More fields that few feeds need.
 */
export const feedAddressFields = (...rare) => [
  input(
    "Address",
    "address",
    { type: "url", autocomplete: "off" },
    "Credentials in it are never shown again.",
  ),
  h(
    "details",
    h("summary", "Authorization header, and more"),
    h(
      ".stack",
      input(
        "Authorization header",
        "token",
        { type: "password", autocomplete: "off" },
        "If it needs one.",
      ),
      input(
        "Checksum",
        "checksum",
        { value: "auto" },
        "auto, required, none, or an MD5 or SHA-256.",
      ),
      input(
        "Source's name",
        "label",
        {},
        "Empty for the file's name. If you give the name of another source, this feed replaces it.",
      ),
      rare,
    ),
  ),
];

/**
 * @param {number} hours
 * @param {boolean} applies
 */
export const scheduleFields = (hours, applies) => [
  input(
    "Update every so many hours",
    "hours",
    { type: "number", min: 0.25, step: "any", value: hours },
    "Empty for never.",
  ),
  checkbox("Apply each update at once to the chains that are up", "applies", { checked: applies }),
];

/**
 * What the API takes for the fields above.
 * @param {Ui.Fields} given
 */
export const feedRequest = (given) => ({
  url: given.address,
  label: given.label || null,
  token: given.token,
  checksum: given.checksum,
  every_hours: given.hours ? Number(given.hours) : null,
  applies: "applies" in given,
});

/** For the dialog of a change that is saved and not applied. */
export const savedOnly = () =>
  h("p.muted", "This saves a new version. A chain that is up gets it only when you apply it.");

/** @param {Record<string, string>} failing Why each source is not up to date. */
export const failingFeeds = (failing) =>
  Object.entries(failing).map(([source, why]) =>
    h(
      "p.error",
      badge("feed failing", "bad"),
      " ",
      why.includes(source) ? why : `${source}: ${why}`,
    ),
  );

/** @param {Api.Source} source */
function origin({ location, feed }) {
  const schedule = feed?.every_hours
    ? `, every ${feed.every_hours} h${feed.applies ? ", and applied at once" : ", and saved for you to apply"}`
    : ", and not on a schedule";
  return [
    location,
    feed && h("p.muted", `Checked ${time(feed.checked)}`, schedule),
    feed?.error && h("p.error", badge("failing", "bad"), " ", sentence(feed.error)),
  ];
}

/**
 * @template {Api.Source} Source
 * @param {Ui.StoredPage} context
 * @param {Source[]} sources
 * @param {Ui.SourceHandling<Source>} own
 */
export function sourcesCard({ address, rebuild }, sources, own) {
  /** @param {() => Promise<Api.Change | undefined>} ask */
  const then = (ask) => async () => afterChange(rebuild, await ask());
  const readAgain = sources.filter((each) => each.location !== "uploaded");
  const update = async () => {
    const change = await dialog(
      "Update the sources",
      [
        h("p", `This reads ${readAgain.map((each) => each.name).join(", ")} again.`),
        checkbox("Download again, and accept a source that has lost over half its size", "force"),
        savedOnly(),
      ],
      "Update",
      (given, wait) => wait(post(`${address}/update`, { force: "force" in given })),
    );
    await (change ? afterChange(rebuild, change) : rebuild()); // a feed may have failed
  };
  /** @param {Source} source */
  function removeButton(source) {
    const [sizeTitle, size] = own.size;
    const content = () => [
      facts([
        ["From", source.location],
        [sizeTitle, size(source, 0) || 0],
      ]),
      h("p", own.removal),
      savedOnly(),
    ];
    const ask = () =>
      dialog(`Remove ${source.name}`, content(), "Remove", () =>
        send("DELETE", withQuery(`${address}/sources`, { source: source.name })),
      );
    return button("Remove", then(ask), "quiet", { "aria-label": `Remove ${source.name}` });
  }
  return card(
    "",
    sources.length
      ? table(
          [
            ["Source", (source) => source.name],
            ["From", (source) => [origin(source), own.details?.(source)], "text"],
            own.size,
            ["", (source) => may("operator") && removeButton(source)],
          ],
          sources,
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
        may("admin") && button("Add a feed", then(own.addFeed)),
        button(own.uploadLabel, then(own.upload)),
        readAgain.length > 0 && button("Update now", update),
      ),
  );
}
