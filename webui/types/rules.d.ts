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
  }

  interface FoundRule extends Rule {
    /** How many of its alerts are stored. */
    hits: number;
  }

  interface ChangedRule extends Rule {
    was?: Rule;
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
    categories: { category: string; rules: number }[];
    judgements: (Judge & { decides: boolean; rejected: number; unchecked: number })[];
    policy: PolicyLine[];
    edits: (Imported & { selects: string; find: string; replace: string })[];
    exceptions: RuleException[];
    filters: { lines: string[] }[];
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
    added: Rule[];
    added_count: number;
    removed: Rule[];
    removed_count: number;
    changed: ChangedRule[];
    changed_count: number;
    rejected: Rule[];
    rejected_count: number;
    data_files: string[];
    filters_added: string[];
    filters_removed: string[];
    exceptions_added: RuleException[];
    exceptions_removed: RuleException[];
  }
}
