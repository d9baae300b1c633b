// What the API says of rule sets and lists alike.

declare namespace Api {
  interface Versioned {
    name: string;
    /** The newest. */
    version: number;
    /** The versions that live chains have. */
    running: number[];
  }

  interface UsingChain {
    chain: string;
    /** The version that it has applied, if any. */
    running: number[];
  }

  interface Standing {
    name: string;
    /** The newest. */
    version: number;
    chains: UsingChain[];
    /** Chains that use it only on other members. */
    elsewhere: string[];
    /** It changes when the newest or any applied version does. */
    digest: string;
  }

  interface Source {
    name: string;
    location: string;
    feed: {
      every_hours: number | null;
      applies: number | boolean;
      checked: number;
      error: string | null;
    } | null;
  }

  interface Version {
    version: number;
    note: string;
    created?: number;
    author?: string;
  }

  interface Change extends Outcome {
    name: string;
    version: number;
    /** false if it was already so. */
    changed?: boolean;
    /** One for each live chain that has been given it. */
    applied?: Outcome[];
  }

  /** What loading a YAML file does, or would do. */
  interface Loading extends Outcome {
    /** A unified diff. */
    difference: string[];
    /** Rules or entries. */
    added: number;
    removed: number;
    modified: number;
    based_on: number;
    change: Change | null;
  }

  interface Difference {
    name: string;
    from: number;
    to: number;
    notes?: string[];
  }
}

declare namespace Ui {
  interface Stored {
    /** What differs between two versions, without a title. */
    compare(old: number, to: number): Promise<Content>;
  }
}
