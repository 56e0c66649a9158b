import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import type * as Library from "@platformatic/kafka";

export type { ConnectionOptions, Reader, SASLOptions } from "@platformatic/kafka";
export type Connection = Library.Connection;

// The package's index also loads its consumer, producer and schema registries, which nearly doubles the time and
// memory of a start. Its version is pinned, so its files are known.
const index = pathToFileURL(createRequire(import.meta.url).resolve("@platformatic/kafka"));
const load = (file: string): Promise<typeof Library> => import(new URL(file, index).href);

export const [{ Connection }, apis, { findErrorBy, protocolErrors, protocolErrorsCodesById }] = await Promise.all([
  load("network/connection.js"),
  load("apis/index.js"),
  load("errors.js"),
]);
