import type { ProgramOptions } from "../../runtime/options.ts";
import type { FaultName } from "./faults/table.ts";
import type { FaultRecord } from "./report/report.ts";
import type { ChaosServers } from "./servers/servers.ts";

/** The first target's scratch database, in one snapshot. */
export interface OutputView {
  query<Row = Record<string, unknown>>(sql: string, values?: readonly unknown[]): Promise<Row[]>;
}

/** SQL that gives one row with the value true, or a function that neither throws nor returns false. */
export type Invariant = string | ((output: OutputView) => unknown);

/** Makes record number `index`, from 0, of the source with this id. An object is sent as JSON. */
export type RecordMaker = (index: number, random: () => number, source: string) => object | string | Uint8Array;

interface CommonOptions {
  /** Fixes the input, the order of the faults and their choices. Default: random. */
  readonly seed?: number;
  /** Names or groups. Each entry fires once, in a seeded order. Default: all that apply. */
  readonly faults?: readonly FaultName[];
  /** Draw from `faults` by weight, for this many milliseconds. */
  readonly duration?: number;
  /** Draw from `faults` by weight, this many times. */
  readonly count?: number;
  /** Records a second, for each source. Default: 2,000. */
  readonly rate?: number;
  /** The least number of records for each source. What is missing after the last fault is produced at once. */
  readonly records?: number;
  /** Of each topic. Default: 4, but 1 for a pipeline with state or upserts, whose output may depend on the order of records. */
  readonly partitions?: number;
  /** What must hold at every read of the output, by name. */
  readonly invariants?: Readonly<Record<string, Invariant>>;
  /** What must hold once all input is loaded, by name. */
  readonly atEnd?: Readonly<Record<string, Invariant>>;
  /** How long the loader may go without catching up, in milliseconds. Default: 60,000. */
  readonly patience?: number;
  /** A Kafka to make the scratch topics on. Faults of Kafka and its links are then left out. Default: one is started. */
  readonly brokers?: readonly string[];
  /** Servers to use in place of new ones, by one run at a time. The caller closes them. */
  readonly servers?: ChaosServers;
  /** Aborting it skips the faults that are left. The audit still runs. */
  readonly signal?: AbortSignal;
  /** Called after each fault. */
  readonly onFault?: (fault: FaultRecord) => void;
}

export interface PipelineOptions extends CommonOptions, Pick<ProgramOptions, "params"> {
  /** A module whose default export is a pipeline. */
  readonly pipeline: string | URL;
  /** `sample` reads records from the real sources, and repeats them as needed. Default: `generate`, from the schema. */
  readonly input?: "generate" | "sample" | RecordMaker;
  /** One record in this many is not valid, and must become one dead letter. With 0, none is. Default: 500. */
  readonly malformedEvery?: number;
  /** Read the real tables' definitions, and make the scratch tables like them. Otherwise the sink creates its own. */
  readonly copyTables?: boolean;
  /** SQL to run in each scratch database before the pipeline starts. */
  readonly setup?: string;
  /** With false, the invariants take the place of the comparison with an undisturbed run. Default: true. */
  readonly deterministic?: boolean;
  /** Keep the ledger in a scratch database, as `--ledger` would. */
  readonly ledger?: boolean;
  /** Called after the audit, to read the output with other tools. What it throws fails the check of the invariants. */
  readonly afterwards?: (outputs: readonly { readonly kind: string; readonly place: unknown }[]) => unknown;
  /** Default: 1. */
  readonly workers?: number;
  /** In milliseconds. Default: 50, so that faults meet checkpoints. */
  readonly checkpointEvery?: number;
}

export interface CommandOptions extends CommonOptions {
  /**
   * A shell command that follows `$TOPIC` on `$KAFKA_BROKERS` as `$GROUP`, and loads it into `$TABLE`
   * of `$DATABASE_URL`. It may keep files in `$STATE_DIR`.
   */
  readonly command: string;
}

export type ChaosOptions = PipelineOptions | CommandOptions;
