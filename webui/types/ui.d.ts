// The types that the pages' helpers share. Only the type checker reads this file.

declare namespace Ui {
  /** What can be put in an element. Booleans, null and undefined show nothing. */
  type Content = Node | string | number | boolean | null | undefined | Content[];

  /** The element that a name such as "a.quiet" or ".row" makes. */
  type ElementOf<Name extends string> = Name extends `${infer Tag}.${string}`
    ? ElementOf<Tag>
    : Name extends keyof HTMLElementTagNameMap
      ? HTMLElementTagNameMap[Name]
      : HTMLDivElement;

  type AttributeName =
    | "accept"
    | "autocomplete"
    | "autofocus"
    | "checked"
    | "disabled"
    | "download"
    | "draggable"
    | "for"
    | "hidden"
    | "href"
    | "id"
    | "inputmode"
    | "list"
    | "max"
    | "maxlength"
    | "min"
    | "minlength"
    | "name"
    | "open"
    | "placeholder"
    | "readonly"
    | "rel"
    | "required"
    | "role"
    | "rows"
    | "spellcheck"
    | "step"
    | "tabindex"
    | "target"
    | "title"
    | "type"
    | "value"
    | `aria-${string}`
    | `data-${string}`;

  interface Attributes<Target = HTMLElement>
    extends Partial<Record<AttributeName, string | number | boolean | null>> {
    onchange?: (event: { target: Target }) => unknown;
    oninput?: (event: { target: Target }) => unknown;
    onclick?: (event: MouseEvent) => unknown;
    onkeydown?: (event: KeyboardEvent) => unknown;
    ondragstart?: (event: DragEvent) => unknown;
    ondragend?: (event: DragEvent) => unknown;
  }

  /** An option of a <select>: a text that is its own value, or a value and its text. */
  type Choice = string | [value: string | number, text: string];

  type Column<Row> = [title: string, cell: (row: Row, index: number) => Content, classes?: string];

  /** A form's text fields by name. A box that is not ticked is absent. */
  type Fields = Record<string, string>;

  /** Shows a job's progress in a form, and resolves to its result. */
  type Wait = <Result = Api.Change>(job: Promise<Api.Job<Result>>) => Promise<Result>;

  type Submit<Result> = (fields: Fields, wait: Wait, data: FormData) => Result | Promise<Result>;

  /** A step in a chain's diagram. */
  interface StepBox {
    title: string;
    lines: Content[];
    tone: "good" | "bad";
  }

  /** A rule set or a list. */
  interface Stored {
    name: string;
    /** Its path in the API. */
    address: string;
    /** By default, from the version that runs to the newest. */
    difference(versions?: { old: number; new: number }): Promise<{ to: number; content: Content }>;
  }

  /** What the tabs of its page share. */
  interface StoredPage extends Stored {
    /** Reads it again, and redraws its summary. */
    refresh(): Promise<void>;
    /** Redraws the whole page. */
    rebuild(): Promise<void>;
  }

  interface RuleSetPage extends StoredPage {
    set: Api.RuleSet;
  }

  interface ListPage extends StoredPage {
    list: Api.List;
  }

  /** Where the sources of rule sets and of lists differ. */
  interface SourceHandling<Source> {
    size: Column<Source>;
    details?: (source: Source) => Content;
    /** What removing one does. */
    removal: string;
    addFeed(): Promise<Api.Change | undefined>;
    uploadLabel: string;
    upload(): Promise<Api.Change | undefined>;
  }
}

/** Chart.js, which page.html loads as a classic script. */
declare const Chart: typeof import("chart.js").Chart;
