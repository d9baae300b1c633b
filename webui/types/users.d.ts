// The API's data about users, the audit log and retention, as far as the pages use it.

declare namespace Api {
  type Role = "viewer" | "operator" | "admin";

  interface Session {
    user: { name: string; role: Role; has_password: boolean };
    /** After a log-in by a link: until when a new password needs no old one. */
    may_reset_until: number | null;
  }

  interface User {
    name: string;
    role: Role;
    created: number;
  }

  interface Token {
    id: number;
    label: string;
    /** null for its user's. */
    role: Role | null;
    created: number;
    expires: number | null;
  }

  interface AuditEntry {
    id: number;
    time: number;
    user: string;
    address: string;
    action: string;
    detail: string;
    /** The HTTP status of the reply. */
    status: number;
    outcome: "done" | "started" | "failed" | "refused";
    sentence: string;
    reason: string;
  }

  interface AuditPage {
    entries: AuditEntry[];
    next: number | null;
  }

  /** What a retention would delete: alerts with their comments, or records. */
  interface Loss {
    alerts?: number;
    comments?: number;
    records?: number;
    stored: number;
    is_estimate: boolean;
  }
}
