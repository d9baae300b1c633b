// The API's data about stored lists, as far as the pages use it.

declare namespace Api {
  type ListKind = "addresses" | "domains" | "urls" | "ja3" | "ja4" | "hashes" | "ports";
  type ListAction = "alert" | "drop" | "off";

  /** The parts of a list that a user types. */
  type ListPart = "local" | "allowed" | "exempt";

  /** A step that names a list. */
  interface ListUser {
    chain: string;
    /** From 1, or 0 for the chain's capture. */
    step: number;
    kind: string;
    /** The list's version that it runs. */
    running: number | null;
  }

  interface ListSummary extends Versioned {
    kind: ListKind;
    action: ListAction;
    entries: number;
    users: ListUser[];
    /** Why each of these feeds failed its last check. */
    failing: Record<string, string>;
  }

  interface Lists {
    lists: ListSummary[];
  }

  interface ListSource extends Source {
    entries: number;
    form: string;
    skipped: number;
    notes: string[];
  }

  interface List extends ListSummary, Record<ListPart, string[]> {
    sources: ListSource[];
  }

  interface Lookup {
    item: string;
    listed: boolean;
    matches: { entry: string; source: string }[];
    allowed_by: string[];
  }

  interface FoundEntries {
    total: number;
    entries: string[];
    /** If the text could itself be an entry. */
    lookup: Lookup | null;
    /** Otherwise, why it could not. */
    not_an_entry?: string;
  }

  interface UploadPreview {
    based_on: number;
    source: string;
    /** The location of the source that has that name now. */
    replaces: string | null;
    added: string[];
    added_count: number;
    removed: string[];
    removed_count: number;
    notes: string[];
  }

  interface ListDifference extends Difference {
    added: string[];
    added_count: number;
    removed: string[];
    removed_count: number;
    settings: string[];
  }
}
