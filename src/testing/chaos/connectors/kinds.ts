import type { SinkInput, Target } from "../../../sinks/sink.ts";
import type { Positions, Source } from "../../../sources/source.ts";
import type { OutputView } from "../options.ts";
import type { ChaosServers } from "../servers/servers.ts";

export type Payload = string | Uint8Array;

/** What scratch inputs and outputs are made from. */
export interface Ground {
  readonly servers: ChaosServers;
  /** Removed after the run. */
  readonly folder: string;
  readonly partitions: number;
}

/** A scratch input. */
export interface Inlet<Place = unknown> {
  /** Plain data for the stand-in. An undisturbed run's goes round the proxies, and shares no progress with the other. */
  place(disturbed: boolean): Place;
  readonly partitions: number;
  /** `at` is how many records the partition holds already. It throws rather than lose or repeat one. */
  append(partition: number, at: number, payloads: readonly Payload[]): Promise<void>;
  /** The origin, in words, of the record that `at` others come before. */
  origin(partition: number, at: number): string;
  /** Present if the source tells others how far it is. Both give a count of records for each partition. */
  readonly offsets?: {
    committed(): Promise<number[]>;
    of(positions: Positions): number[];
  };
  close(): Promise<void>;
}

/** How often each row occurs, by its text as a JSON object. */
export type Multiset = Map<string, number>;

/** How far the ledger has come. */
export interface Standing {
  readonly checkpoint: string | null;
  /** When the last reload ended. */
  readonly reload: string | null;
  /** The rows written so far, which counts those that were since overwritten. */
  readonly rows: number;
}

/** A scratch output in one snapshot. A target that does not exist is empty. */
export interface Snapshot extends OutputView {
  count(target: string): Promise<number>;
  /** Changes whenever the target's contents do. */
  digest(target: string): Promise<string>;
  /** Undefined if it holds no ledger. */
  standing(): Promise<Standing | undefined>;
  /** Leaves out what differs from run to run by design, such as a serial number. */
  rows(target: string): Promise<Multiset>;
}

/** The targets of one sink, in a scratch place. */
export interface Outlet<Place = unknown> {
  place(disturbed: boolean): Place;
  /** Gives undefined if the server is down. */
  read<T>(use: (snapshot: Snapshot) => Promise<T>): Promise<T | undefined>;
  close(): Promise<void>;
}

export interface OutletOptions {
  readonly inputs: readonly SinkInput[];
  /** The real sink's key, if its targets' definitions are to be copied. */
  readonly copyFrom?: string;
  readonly setup?: string;
}

/** A source that can be swapped. `standIn` runs in the loader's threads, so `open` imports its clients itself. */
export interface SourceKind<Place = unknown> {
  readonly name: string;
  fits(source: Source): boolean;
  /** Must not keep the original's `connect`. */
  standIn(source: Source, place: Place): Source;
  /** For sampling a source that may be set to start at its end: positions at or before its first records. */
  rewind?(start: Positions): Positions;
  open(ground: Ground, source: Source): Promise<Inlet<Place>>;
}

/** A sink that can be swapped, likewise. */
export interface SinkKind<Place = unknown> {
  readonly name: string;
  fits(target: Target): boolean;
  /** A reader may see a checkpoint arrive in parts, as whole files or as requests. */
  readonly gradual?: boolean;
  /** A change is one more record, so even a target with a key has a count that only a checkpoint can give. */
  readonly appends?: boolean;
  /** Must not keep the original's sink. */
  standIn(target: Target, place: Place): Target;
  open(ground: Ground, options: OutletOptions): Promise<Outlet<Place>>;
}

export interface ScratchTopic {
  readonly brokers: readonly string[];
  readonly topic: string;
  readonly group: string;
}

export interface ScratchCluster {
  readonly brokers: readonly string[];
  /** The topic of markers, whose name also begins that of each target. */
  readonly markers: string;
}

export interface ScratchDatabase {
  readonly url: string;
}

/**
 * Says how to point plugins at scratch servers, as the property `standIns` of the pipeline that a module exports.
 * Each gives undefined for a connector that is not its own.
 */
export interface StandIns {
  source?(original: Source, scratch: ScratchTopic): Source | undefined;
  /** The stand-in must write the table that the target names. */
  target?(original: Target, scratch: ScratchDatabase): Target | undefined;
}
