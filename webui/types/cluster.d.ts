// The API's data about a cluster, as far as the pages use it.

declare namespace Api {
  /** Why each of these members' alerts are missing. */
  type Silent = Record<string, string>;

  /** Whether the switches or routers may send a member a chain's traffic. */
  interface MemberPath {
    state: string;
    reason: string | null;
    role: string;
  }

  interface MemberChain {
    name: string;
    state: string;
    problems: string[];
    is_clustered: boolean;
    packets_in: number;
    flows: number;
    path: (MemberPath & { meaning: string | null }) | null;
    deployment: { state: string; revision: number | null; cluster_revision: number | null } | null;
  }

  interface Member {
    name: string;
    address: string;
    port: number;
    is_witness: boolean;
    is_self: boolean;
    state: "up" | "degraded" | "silent" | "joining";
    release: string | null;
    silent_seconds: number | null;
    has_quorum: boolean;
    is_draining: boolean;
    problems: string[];
    chains: MemberChain[];
  }

  interface Drain {
    is_drained: boolean;
    chains: { name: string; state: "in" | "out" | "standby"; problem: string }[];
    warnings: string[];
  }

  interface Cluster {
    /** null on a host that is no member. */
    member: string | null;
    state: "none" | "up" | "degraded" | "no_quorum" | "removed";
    has_quorum: boolean;
    voters: number;
    can_lose: number;
    members: Member[];
    problems: string[];
    warnings: string[];
  }
}
