// The API's data about forwarding.

declare namespace Api {
  interface Target {
    protocol: "udp" | "tcp" | "tls" | "file";
    kinds: string[];
    host: string;
    /** null for the protocol's usual one. */
    port: number | null;
    message_bytes: number;
    server_name: string;
    ca: string;
    client_certificate: string;
    file_mb: number;
  }

  interface TargetState {
    name: string;
    settings: Target;
    revision: string;
    destination: string;
    behind: number;
    sent: number;
    lost: number;
    shortened: number;
    last_success: number | null;
    last_error: string;
    last_error_time: number | null;
    failing_since: number | null;
  }

  interface Targets {
    targets: TargetState[];
    kinds: string[];
  }

  interface TargetTest {
    ok: boolean;
    message: string;
  }
}
