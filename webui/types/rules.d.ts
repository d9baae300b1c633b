// The API's data about rule sets, as far as the pages use it.

declare namespace Api {
  /** An engine, in a chain's step or with its default settings. */
  interface Judge {
    engine: string;
    chain: string | null;
    step: number | null;
  }

  interface Rule {
    gid: number;
    sid: number;
    state: string;
    reason: string;
    refusals: (Judge & { reason: string })[];
    message: string;
    category: string;
    classtype: string | null;
    severity: number;
    references: { text: string; url: string | null }[];
    file: string;
    line: number;
    text: string;
    /** As it came, if tuning has changed it. */
    source_state?: string;
    source_text?: string;
  }

  interface FoundRule extends Rule {
    /** How many of its alerts are stored. */
    hits: number;
  }

  interface FoundRules<Each = FoundRule> {
    version: number;
    total: number;
    rules: Each[];
  }

  type RuleEffect =
    | "stops_blocking"
    | "starts_blocking"
    | "alters_blocking"
    | "stops_alerting"
    | "starts_alerting"
    | "other";

  interface RuleChange {
    was: Rule | null;
    now: Rule | null;
  }

  interface ChangeGroup {
    effect: RuleEffect;
    total: number;
    rules: RuleChange[];
  }

  interface RuleChanges {
    groups: ChangeGroup[];
  }

  interface Preview extends RuleChanges {
    version: number;
    notes: string[];
    matched?: FoundRules<Rule>;
  }

  interface LocalMerge {
    version: number;
    theirs: string;
    /** A unified diff of what they have changed. */
    difference: string[];
    merged: string;
    clashes: number[];
  }

  interface Category {
    category: string;
    rules: number;
    enabled: number;
    alerting: number;
    dropping: number;
    altered: number;
    switch: string | null;
  }

  interface RuleCounts {
    enabled: number;
    drop: number;
    disabled: number;
    silent: number;
  }

  interface Rejections {
    /** Only the first of them, if there are many. */
    rejected: { file: string; line: number; reason: string }[];
    rejected_count: number;
  }

  interface Imported {
    /** The tuning file, or empty. */
    origin: string;
    tool: "suricata-update" | "pulledpork" | null;
  }

  interface PolicyLine extends Imported {
    action: string;
    among: "on" | "shipped" | "all" | "usual";
    selects: string;
    selected: number;
    stayed_off: number;
    woken: number;
    overruled: number;
    unmatched: string[];
  }

  interface RuleException {
    gid: number;
    sid: number;
    ip: string[];
    track: "by_src" | "by_dst" | "by_either";
    comment: string;
  }

  interface RuleSetSummary extends Versioned {
    chains: UsingChain[];
    created: number | null;
    counts: RuleCounts;
  }

  interface RuleSetList {
    sets: RuleSetSummary[];
  }

  interface RuleSource extends Source {
    rules: number;
  }

  interface RuleSet extends Versioned, RuleCounts, Rejections {
    engine: string | null;
    notes: string[];
    sources: RuleSource[];
    categories: Category[];
    judgements: (Judge & { decides: boolean; rejected: number; unchecked: number })[];
    policy: PolicyLine[];
    edits: (Imported & { selects: string; find: string; replace: string })[];
    exceptions: RuleException[];
    filters: { kind: string; gid: number; sid: number; pattern: string | null; lines: string[] }[];
    /** An action for each GID:SID. */
    overrides: Record<string, string>;
    /** A reason for each GID:SID. */
    silent_rules: Record<string, string>;
    local: string;
  }

  interface RuleSetCheck extends Rejections {
    enabled: number;
    warnings: string[];
  }

  interface RuleCost {
    gid: number;
    sid: number;
    message: string;
    /** null for a rule from another source of the step. */
    state: string | null;
    checks: number;
    alerts: number;
    seconds: number;
    share: number;
    fast_pattern: { content: string; buffer: string; negated: boolean } | null;
  }

  interface RuleCosts {
    version: number;
    engine: string;
    chain: string | null;
    step: number;
    packets: number;
    engine_seconds: number;
    checks_seconds: number;
    rules_checked: number;
    rules: RuleCost[];
    warnings: string[];
  }

  interface RuleDifference extends Difference {
    rejected: Rule[];
    rejected_count: number;
    data_files: string[];
    filters_added: string[];
    filters_removed: string[];
    exceptions_added: RuleException[];
    exceptions_removed: RuleException[];
  }
}

declare namespace Ui {
  type ChangePage = { effect?: Api.RuleEffect; offset?: number; limit: number };

  interface RuleSetPage {
    /** Goes to the tab of that name. */
    open(tab: string): Promise<void>;
  }
}
