import type { Schema, ValueOptions } from "../../data/types.ts";
import type { NewFields } from "../flags.ts";

export interface KafkaAddress {
  readonly brokers: readonly string[];
  readonly topic: string;
  readonly ssl?: boolean;
  readonly sasl?: {
    readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
    readonly username: string;
    readonly password: string;
  };
}

export type LoadSource =
  | ({ readonly kind: "kafka"; readonly startAt?: "earliest" | "latest"; readonly group?: string } & KafkaAddress)
  | { readonly kind: "file"; readonly path: string };

/** The parameters of the built-in pipeline. */
export interface LoadParams {
  readonly source: LoadSource;
  readonly target: string;
  readonly table: string;
  /** The column for each kind of metadata. */
  readonly metadata: Readonly<Record<string, string>>;
  readonly values: ValueOptions;
  readonly newFields?: NewFields;
  /** What to decode into, as found before each start. `owned` if the table is Onceflow's to create and change. */
  readonly shape?: { readonly schema: Schema; readonly owned: boolean };
}
