// The API's data about users, as far as the pages use it.

declare namespace Api {
  type Role = "viewer" | "operator" | "admin";

  interface Session {
    user: { name: string; role: Role; has_password: boolean };
  }

  interface User {
    name: string;
    role: Role;
    created: number;
  }

  interface Token {
    id: number;
    label: string;
    role: Role;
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
  }
}
