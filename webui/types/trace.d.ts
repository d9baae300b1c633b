// The API's data about traces, as far as the pages use it.

declare namespace Api {
  interface Decision {
    step: number;
    kind: string;
    result: "skipped" | "passed" | "dropped" | "kept" | "undecided";
    text: string;
    microseconds: number | null;
  }

  interface TracedPacket {
    chain: string;
    number: number;
    described: boolean;
    timestamp: string;
    text: string;
    flow_id: number | null;
    community_id: string | null;
    flow: { text: string } | null;
    steps: Decision[];
    path: "engine" | "front" | "switch" | "kernel";
    end: {
      result: "forwarded" | "dropped" | "unfinished";
      text: string;
      reason: string | null;
    };
  }

  interface Trace {
    chain: string;
    id: number;
  }

  interface TracePage {
    packets: TracedPacket[];
    next: number | null;
    text: string;
  }
}
