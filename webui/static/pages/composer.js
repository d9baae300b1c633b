import { ApiError, get, path, post, send } from "../lib/api.js";
import { applyChain, cautions, chainWarnings, tryOnCapture } from "../lib/changes.js";
import { diagram } from "../lib/diagram.js";
import { changed, dialog, report } from "../lib/dialogs.js";
import { debounced, download, fill, h, main, may, subject } from "../lib/dom.js";
import { plural, time } from "../lib/format.js";
import { showProblems, titled } from "../lib/schema-form.js";
import { stepEditor } from "../lib/step-editor.js";
import {
  badge,
  button,
  card,
  empty,
  guarded,
  heading,
  notice,
  page,
  table,
  tabs,
  toast,
} from "../lib/widgets.js";

let name = subject;
/** @type {Api.Composer} */
let parts;
/**
 * The chain as the server had it when this draft began.
 * @type {Pick<Api.Chain, "version"> & Partial<Api.Chain>}
 */
let saved;
/**
 * Whichever form was edited last.
 * @type {{yaml?: string, document?: Api.ChainDocument}}
 */
let draft;
/** @type {Api.Validation} */
let checked = { yaml: "", document: null, problems: [] };
let edits = 0;
let savedEdits = 0;

const [picture, unplaced, state] = [h("div"), h(".stack"), h("span")];
const address = () => path`/chains/${name}`;

/** @param {Api.Json | undefined} value */
function brief(value) {
  if (!Array.isArray(value)) return value;
  const isShort = value.join().length < 40 && typeof value[0] !== "object";
  return isShort ? value.join(", ") : plural(value.length, "item");
}

/**
 * @param {Api.Step} step
 * @param {number} index
 * @returns {Ui.StepBox}
 */
function stepNode(step, index) {
  const [[kind, settings]] = Object.entries(step);
  const given = Object.entries(settings ?? {}).filter(([, value]) => value?.constructor !== Object);
  const wrong = checked.problems.some(
    ({ location }) => location[0] === "steps" && location[1] === index,
  );
  const lines = given.slice(0, 3).map(([key, value]) => `${key}: ${brief(value)}`.slice(0, 60));
  return { title: titled(kind), lines, tone: wrong ? "bad" : "good" };
}

function paint() {
  const chain = draft.document ?? checked.document;
  if (chain) fill(picture, diagram(chain.ports, chain.steps.map(stepNode)));
  const rest = showProblems(main, checked.problems);
  fill(
    unplaced,
    rest.map(({ location, message }) =>
      notice([location.join("."), message].filter(Boolean).join(": "), "bad"),
    ),
    chainWarnings(checked),
  );
  fill(
    state,
    saved.version > 0 && badge(`version ${saved.version}`),
    " ",
    name && badge(saved.live ? "live" : "stopped"),
    " ",
    edits !== savedEdits && badge("unsaved", "warn"),
  );
}

async function validate() {
  const turn = edits;
  /** @type {Api.Validation} */
  const found = await post("/composer/validate", draft);
  if (turn === edits) checked = found;
  paint();
  return found;
}

const validateSoon = debounced(guarded(validate));

/** @param {typeof draft} next */
function edited(next) {
  draft = next;
  edits += 1;
  validateSoon();
}

/** @param {ApiError} error */
async function settleConflict(error) {
  /** @type {Promise<Api.Chain>} */
  const newest = get(address());
  const theirs = await newest.catch(() => ({ version: 0, yaml: "" }));
  const agreed = await dialog(
    "Someone else has changed this chain",
    [
      notice(
        `${error.message}. Nothing of yours is lost: cancel to go on editing, or reload the page to take theirs.`,
      ),
      h(
        ".columns",
        h(".stack", h("h3", "Theirs"), h("pre", theirs.yaml)),
        h(".stack", h("h3", "Yours"), h("pre", checked.yaml)),
      ),
    ],
    "Save mine as the next version",
    () => true,
  );
  if (agreed) saved.version = theirs.version;
  return Boolean(agreed);
}

/**
 * True once the draft is the newest version.
 * @returns {Promise<boolean>}
 */
async function save() {
  if (edits === savedEdits && saved.version) return true;
  const [turn, found] = [edits, await validate()];
  if (found.problems.length || !found.document) {
    main.querySelector(".error:not(:empty), .notice.bad")?.scrollIntoView({ block: "center" });
    throw new Error(
      `The chain has ${plural(found.problems.length, "problem")}. Correct what is marked.`,
    );
  }
  const wasNew = !name;
  name ||= found.document.name;
  try {
    saved = await send("PUT", address(), { yaml: found.yaml, based_on: saved.version });
  } catch (error) {
    if (wasNew) name = "";
    if (!(error instanceof ApiError) || error.status !== 409) throw error;
    if (wasNew)
      throw new Error(
        `There is already a chain ${found.document.name}. Give this one another name.`,
      );
    return (await settleConflict(error)) && save();
  }
  savedEdits = turn;
  history.replaceState(null, "", address() + location.hash);
  if (wasNew) fill(main, layout());
  changed();
  paint();
  return true;
}

async function stepsTab() {
  const chain = draft.document ?? (await validate()).document;
  setTimeout(paint);
  if (!chain)
    return card("", empty("The YAML has a fault", "Correct it there, and the forms come back."));
  return stepEditor(chain, parts, !name, () => edited({ document: chain }));
}

/**
 * Unlike Blob.text(), a FileReader also reads the UTF-16 that Windows tools save.
 * @param {Blob} file
 * @returns {Promise<string>}
 */
function readText(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

async function yamlTab() {
  /** @type {HTMLTextAreaElement} */
  const text = h("textarea", {
    rows: 24,
    spellcheck: "false",
    "aria-label": "The chain as YAML",
    readonly: !may("operator"),
    value: draft.yaml ?? (await validate()).yaml,
    oninput: () => edited({ yaml: text.value }),
  });
  const file = h("input", { type: "file", hidden: true, accept: ".yaml,.yml,.json" });
  file.onchange = guarded(async () => {
    if (!file.files?.length) return;
    text.value = await readText(file.files[0]);
    edited({ yaml: text.value });
  });
  setTimeout(paint);
  return card(
    "",
    text,
    h(
      ".row",
      may("operator") && button("Open a file", () => file.click()),
      button("Download", () => download(`${name || "chain"}.yaml`, text.value)),
      file,
    ),
  );
}

async function generatedTab() {
  /** @type {Record<string, string>} */
  const found = await post("/composer/generated", draft);
  return Object.entries(found).map(([title, text], index) =>
    h("details.card", { open: !index }, h("summary", title), h("pre", text)),
  );
}

/** @param {Api.ChainVersion} earlier */
async function rollBack({ version, yaml }) {
  /** @type {Api.ChainDifference} */
  const difference = await get(`${address()}/difference`, { version });
  const { lines, effect } = difference;
  const result = await dialog(
    `Roll back to version ${version}`,
    [
      effect === "restart" && notice("The chain must restart. No packet passes meanwhile."),
      cautions(difference),
      h(
        "p.muted",
        "It is saved as the newest version, and applied. Rule sets and lists keep their own history.",
      ),
      h("pre", lines.length ? lines.slice(1).join("\n") : yaml),
    ],
    "Roll back",
    (_, wait) => wait(post(`${address()}/rollback`, { version, based_on: saved.version })),
  );
  if (result) await report(`${name} is rolled back`, result);
  if (result) await page(build);
}

async function historyTab() {
  /** @type {{versions: Api.ChainVersion[]}} */
  const { versions } = name ? await get(`${address()}/history`) : { versions: [] };
  return card(
    "",
    versions.length
      ? table(
          [
            [
              "Version",
              (each) => [
                each.version,
                " ",
                saved.live && each.version === saved.applied && badge("runs", "good"),
              ],
            ],
            ["Saved", (each) => time(each.created), "optional"],
            ["By", (each) => each.author],
            [
              "Note",
              (each) =>
                each.note || (each.applied ? `applied ${time(each.applied)}` : "never applied"),
              "text",
            ],
            [
              "",
              (each) => [
                button(
                  "View",
                  () => dialog(`Version ${each.version}`, h("pre", each.yaml)),
                  "quiet",
                ),
                may("operator") &&
                  (each.version !== saved.applied || each !== versions[0]) &&
                  button(
                    each.version === saved.applied ? "Discard later versions" : "Roll back",
                    () => rollBack(each),
                    "quiet",
                  ),
              ],
            ],
          ],
          versions,
        )
      : empty("No versions yet", "Each save makes one."),
  );
}

async function stop() {
  const warning = notice("No traffic passes between its ports until it is applied again.");
  if (await dialog(`Stop ${name}`, warning, "Stop", (_, wait) => wait(post(`${address()}/stop`))))
    await refresh();
}

async function remove() {
  if (
    await dialog(`Delete ${name}`, h("p", "Its history goes too. Its alerts stay."), "Delete", () =>
      send("DELETE", address()),
    )
  ) {
    savedEdits = edits;
    location.assign("/chains");
  }
}

/** Takes up the chain's state, and leaves the draft and the version that it is based on. */
async function refresh() {
  /** @type {Api.Chain} */
  const chain = await get(address());
  saved = { ...chain, version: saved.version };
  fill(main, layout());
}

function layout() {
  const actions = may("operator") && [
    saved.live ? button("Stop", stop) : saved.version > 0 && button("Delete", remove),
    button("Try on a capture", async () => (await save()) && tryOnCapture(address())),
    button("Save", async () => (await save()) && toast(`Saved as version ${saved.version}`)),
    button(
      "Review and apply",
      async () => (await save()) && (await applyChain(name)) && refresh(),
      "primary",
    ),
  ];
  return [
    heading([name || "New chain", " ", state], actions),
    saved.file &&
      notice(
        `It runs from ${saved.file}. ${saved.administered ? "Change or remove that file to apply one from here." : "Once you apply it here, that file is no longer used."}`,
      ),
    card("", picture),
    unplaced,
    tabs({ Steps: stepsTab, YAML: yamlTab, Generated: generatedTab, History: historyTab }),
  ];
}

function templates() {
  /** @param {Api.Template} template */
  const begin = ({ title, about, ...chain }) => {
    const [inside, outside] = parts.interfaces;
    edited({
      document: { name: "edge", ...(outside && { ports: { inside, outside } }), ...chain },
    });
    fill(main, layout());
  };
  return [
    heading("New chain"),
    card(
      "Start from a template",
      h(
        ".templates",
        parts.templates.map((each) =>
          button([h("strong", each.title), h("span.muted", each.about)], () => begin(each)),
        ),
      ),
    ),
  ];
}

async function build() {
  parts = await get("/composer");
  saved = name ? await get(address()) : { version: 0 };
  if (!name) return templates();
  draft = { yaml: saved.yaml };
  savedEdits = edits;
  await validate();
  return layout();
}

addEventListener("beforeunload", (event) => edits !== savedEdits && event.preventDefault());
addEventListener("tandem-applied", () => name && refresh());
page(build);
