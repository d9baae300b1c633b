// The API's data about records, drops and captured connections, as far as the pages use it.

declare namespace Api {
  /** An EVE record. A guest may have written it, so only these keys are sure to have their types. */
  interface Event extends Endpoints {
    /** For an alert, that in /alerts. */
    id: number;
    chain: string;
    timestamp: string;
    event_type: string;
    summary: string;
    flow_id?: number;
    alert?: JsonObject;
    drop?: JsonObject;
    ether?: JsonObject;
    /** In a drop or a firewall record, the ends on the other side of a NAT. */
    nat?: Endpoints;
  }

  interface EventPage {
    events: Event[];
    /** The cursor of the older ones. */
    next: string | null;
  }

  interface ConnectionSide extends Endpoints {
    proto?: string | number | null;
    community_id?: string | null;
  }

  interface ConnectionTimeline extends EventPage {
    /** As it arrived and, if a NAT changed it, as it left. */
    sides: ConnectionSide[];
  }

  interface CapturedPacket {
    number: number;
    time: number;
    sender: "client" | "server";
    made: boolean;
    payload: number;
    summary: string;
  }

  interface CapturedConnection {
    packets: number;
    bytes: number;
    first: number | null;
    last: number | null;
    whole: boolean;
    omissions: { text: string }[];
    listed: CapturedPacket[];
  }

  interface DropReason {
    reason: string;
    meaning: string;
    cure: string;
    fault: boolean;
    has_packets: boolean;
  }
}
