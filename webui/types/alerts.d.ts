// The API's data about alerts, as far as the pages use it.

declare namespace Api {
  type End = "src" | "dest";
  type Endpoints = Partial<Record<`${End}_ip`, string> & Record<`${End}_port`, number>>;

  type Handshake = { sni?: string; ja3?: { hash?: string }; ja4?: string };

  /** An EVE record. */
  interface Alert extends Endpoints {
    id: number;
    acknowledged: boolean;
    timestamp: string;
    chain: string;
    /** Only in a cluster. */
    member?: string;
    flow_id?: number;
    proto?: string;
    app_proto?: string;
    direction?: "to_server" | "to_client";
    dns?: { queries?: { rrname?: string }[] };
    http?: { hostname?: string; url?: string };
    tls?: Handshake;
    quic?: Handshake;
    files?: { md5?: string; sha1?: string; sha256?: string }[];
    alert: {
      action: "allowed" | "blocked" | "unconfirmed";
      signature_id: number;
      signature: string;
      category: string;
      severity: number;
    };
  }

  interface AlertRule extends Rule {
    /** null if it is from a file. */
    set: string | null;
  }

  interface AlertDetail extends Alert {
    rule: AlertRule | null;
    comments: { time: number; author: string; text: string }[];
    /** The packet and its payload are in hex. */
    decoded: {
      packet: string;
      payload: string;
      layers: { layer: string; fields: [name: string, value: string | number][] }[];
    };
  }

  /** With these, a filter fits only the alerts that it did when it was answered. */
  type Bounds = { up_to: string; since?: string; until?: string };

  interface Acknowledged {
    changed: number;
    more?: boolean;
    undo?: string;
    silent?: Silent;
  }

  interface Party {
    address: string;
    end: End;
    role: "outside" | "protected" | "router" | "shared" | "own";
  }

  interface Parties {
    is_up: boolean;
    /** The outside party first. */
    parties: Party[];
  }

  interface AlertPage {
    alerts: Alert[];
    /** The cursor of the older ones. */
    next: string | null;
    bounds: Bounds;
    silent?: Silent;
  }

  interface AlertGroup {
    gid: number;
    sid: number;
    signature: string;
    severity: number;
    count: number;
    blocked: number;
    acknowledged: number;
    last: number;
  }

  interface AlertGroups {
    groups: AlertGroup[];
    signatures: number;
    partial: boolean;
    bounds: Bounds;
    silent?: Silent;
  }

  interface Histogram {
    /** A bar's width. */
    seconds: number;
    bars: [start: number, alerts: number][];
    total: number;
    partial: boolean;
    indexing: boolean;
    silent?: Silent;
  }

  /** Of the alert store, or of the event store. */
  interface Retention {
    settings: { keep_days: number; keep_mb: number };
    bytes: number;
    totals: { stored?: number; expired?: number; bytes_lost?: number };
  }
}
