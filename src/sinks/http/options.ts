import type { IdempotentSinkOptions } from "../idempotent/options.ts";

type Headers = Readonly<Record<string, string | undefined>>;

export type StatusKind = "accepted" | "refused" | "passing" | "fatal";

export interface HttpOptions extends Pick<IdempotentSinkOptions, "name" | "key" | "maxBytes" | "timeout"> {
  /** A user and password in it are sent as basic authentication. A missing URL is reported when the run starts. */
  readonly url: string | undefined;
  /** Default: `POST`. */
  readonly method?: "POST" | "PUT" | "PATCH";
  /** A function is called for each request, so it can renew a token. */
  readonly headers?: Headers | (() => Headers | Promise<Headers>);
  /** Sends arrays of up to this many rows. Default: a request for each row. */
  readonly batch?: number;
  /** The most requests in flight. Default: 8. */
  readonly concurrency?: number;
  /** Says what a status means to this receiver, or gives undefined for the default. */
  classify?(status: number): StatusKind | undefined;
}
