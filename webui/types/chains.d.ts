// The API's data about chains, as far as the pages use it.

declare namespace Api {
  type Json = string | number | boolean | null | Json[] | JsonObject;
  type JsonObject = { [key: string]: Json | undefined };

  /** The keys and indexes that lead to a value in a document. */
  type Location = (string | number)[];

  type Job<Result> = { id: string; stage: string; done: number; total: number | null } & (
    | { state: "running" }
    | { state: "done"; result: Result }
    | { state: "failed"; error: string }
  );

  /** What any change may have to say once it is made. */
  interface Outcome {
    warnings?: string[];
    notes?: string[];
    new_notes?: string[];
  }

  /** The part of JSON Schema that describes a chain file. */
  interface Schema {
    $defs?: Record<string, Schema>;
    $ref?: string;
    anyOf?: Schema[];
    type?: "array" | "boolean" | "integer" | "null" | "number" | "object" | "string";
    title?: string;
    description?: string;
    /** The properties that a form folds away. */
    groups?: { title: string; keys: string[] }[];
    default?: Json;
    examples?: (string | string[])[];
    enum?: string[];
    items?: Schema;
    /** The kinds of stored list that a field may name. */
    list_kinds?: ListKind[];
    properties?: Record<string, Schema>;
  }

  /** A chain file may list several inside ports. A live chain has them as inside2 and so on. */
  type Ports = { inside?: string | string[]; outside?: string; span?: string };

  /** Its one key is the step's kind. */
  type Step = Record<string, JsonObject>;

  /** A chain file as JSON. */
  type ChainDocument = JsonObject & { name: string; ports?: Ports; steps: Step[] };

  type Template = { title: string; about: string; steps: Step[] };

  /** Either a text, or a document with the text from which it was edited. */
  interface Draft {
    yaml?: string;
    document?: ChainDocument;
    base?: { yaml: string; document: ChainDocument };
  }

  interface HostPort {
    name: string;
    host_uses: string[];
    chains: string[];
  }

  interface FirewallHits {
    step: number;
    rules: string[];
    hits: number[];
    default: string;
    default_hits: number;
  }

  interface Merge {
    version: number;
    author: string;
    yaml: string;
    theirs: string[];
    yours: string[];
    merged: string | null;
  }

  interface Composer {
    schema: Schema;
    templates: Template[];
    interfaces: string[];
    ports: HostPort[];
    vm_sockets: string[];
    rule_sets: string[];
    lists: Record<string, ListKind>;
  }

  interface Problem {
    location: Location;
    message: string;
    line?: number | null;
  }

  interface Validation {
    yaml: string;
    /** null unless the text fits the schema. */
    document: ChainDocument | null;
    problems: Problem[];
    warnings?: Problem[];
  }

  interface ChainSummary {
    name: string;
    /** The newest that is saved, or 0. */
    version: number;
    applied: number | null;
    live: boolean;
    /** The operator's own file, if it runs from one. */
    file: string | null;
    /** Only a change to that file can change the chain. */
    administered: boolean;
    /** The changes that wait, for people. */
    unapplied: string[];
    /** The rule sets that have a newer version. */
    unapplied_sets: string[];
    unapplied_lists: string[];
  }

  interface ChainList {
    chains: ChainSummary[];
  }

  interface Chain extends ChainSummary {
    yaml: string;
    document: ChainDocument | null;
  }

  interface ChainVersion {
    version: number;
    created: number;
    author: string;
    note: string;
    yaml: string;
    /** When. */
    applied: number | null;
  }

  interface CutConnections {
    checked: number;
    complete: boolean;
    count: number;
    first: (Endpoints & { proto: string; step: number; cause: string })[];
  }

  interface SetVersions {
    name: string;
    is_list: boolean;
    old: number | null;
    new: number;
  }

  interface ChainDifference {
    author: string;
    sets: SetVersions[];
    /** How open connections end. With none, all are kept. */
    risks: string[];
    cut: CutConnections | null;
    /** An apply that sends it back is refused if any of this has changed. */
    review: string;
    version: number;
    /** A unified diff, from what runs. */
    lines: string[];
    effect: "start" | "live" | "restart";
    /** Why it needs a restart. */
    reasons?: string[];
    warnings?: string[];
  }

  interface BeforeAndAfter {
    before: number;
    after: number;
  }

  interface TrialAlerts {
    sid: number;
    message: string;
    action: string;
    alerts: number;
  }

  /** What a change does to a capture. */
  interface Trial {
    packets: number;
    alerts: BeforeAndAfter;
    appear: TrialAlerts[];
    vanish: TrialAlerts[];
    stay: TrialAlerts[];
    dropped: Record<string, BeforeAndAfter>;
    dropped_flows: Record<string, (Endpoints & { proto?: string; packets: number })[]>;
    warnings: string[];
  }

  interface MemoryPool {
    used: number;
    limit: number;
  }

  interface Worker {
    name: string;
    up: boolean;
    problems?: string[];
    /** The version of each rule set that it runs. */
    rules?: { sets: Record<string, number> } | null;
    engine?: { memory?: Record<string, MemoryPool>; skipped?: Record<string, number> } | null;
  }

  /** Each kind adds counters of its own. */
  interface StepStatus {
    kind: string;
    workers?: Worker[];
    backends?: { up: boolean; active: number }[];
    rule_hits?: number[];
    /** By the rule's number, from 1. */
    rule_comments?: Record<string, string>;
    default_hits?: number;
    inspected?: number;
    bypassed?: number;
  }

  interface EngineStepStatus extends StepStatus {
    engine: string;
    mode: string;
    workers: Worker[];
    rules: { loaded: number };
    inspected: number;
    bypassed: number;
    uninspected: number;
    flows_reset: number;
  }

  /** Each count is per second, except `flows`. */
  interface Rates {
    time: number;
    /** How long it covers, up to `time`. */
    seconds: number;
    flows: number;
    packets_in: number;
    packets_out: number;
    bytes_in: number;
    /** Missing while the switch does not answer. */
    bytes_out?: number;
    /** Those of `dropped` that ended as they should. */
    ended: number;
    inspected: number;
    bypassed: number;
    dropped: number;
    /** The bytes on each path, if the front end says. */
    engine_bytes?: number;
    front_bytes?: number;
    switch_bytes?: number;
    kernel_bytes?: number;
  }

  type Path = "engine" | "front" | "switch" | "kernel";

  interface Counters {
    steps: StepStatus[];
    packets_in: number;
    packets_out: number;
    packets_made: number;
    addresses_blocked?: number;
    flows: { active: number; max: number };
    dropped: Record<string, number>;
    paths?: Record<Path, { packets: number; bytes: number }>;
    offload?: { flows: number; max: number; refused: number };
    /** Only on a member of a cluster. */
    copies?: { held: number; picked_up: number; no_room: number; unusable: number };
    one_way?: { flows: number; example: { sender: string; receiver: string; side: string } | null };
    rates?: Rates;
  }

  type Traffic = "passes" | "partial" | "unknown" | "stopped";

  interface Cause {
    reason: string;
    subject: string;
    problem: string;
    cure: string;
  }

  interface PortStatus {
    port: string;
    role: "inside" | "outside" | "span" | "mirror" | "divert";
    state: string;
    warnings: string[];
  }

  interface CopyLink {
    member: string;
    state: "copying" | "linked" | "absent" | "broken";
    error: string | null;
  }

  /** It has no counters while its front end does not answer. */
  type ChainStatus = {
    name: string;
    state: "up" | "starting" | "degraded";
    /** When it was read, by the host's clock. */
    time: number;
    traffic: Traffic;
    causes: Cause[];
    warnings?: string[];
    port_states: PortStatus[];
    /** Only on a member of a cluster. */
    path?: MemberPath | null;
    copy_links?: CopyLink[] | null;
    bottleneck?: { problem: string; cure: string } | null;
    runtime: "process" | "vm";
    accelerator: string | null;
    latency: "normal" | "low";
    ports: Ports;
    processes: { restarts: number }[];
  } & (Counters | { [Key in keyof Counters]?: undefined });

  interface Status {
    chains: ChainStatus[];
  }

  interface Flow extends Endpoints {
    chain: string;
    /** A front end of the first release gives neither ID. */
    flow_id?: number;
    community_id?: string;
    translated?: Endpoints & { community_id?: string };
    marks?: string[];
    age: number;
    idle: number;
    proto: number;
    state: string;
    verdict?: string;
    path?: Path;
    packets: number;
    bytes: number;
  }

  interface Flows {
    flows: Flow[];
    /** The cursor with which to search the rest of the table. */
    next: number | null;
  }

  interface Block {
    address: string;
    seconds: number;
  }
}
