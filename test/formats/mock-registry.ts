import type { ServerOptions } from "node:https";
import { releaseAfterTest } from "../support/scratch.ts";
import { listenAsRegistry, type MockRegistry } from "./registry-server.ts";

export { framed, type MockRegistry } from "./registry-server.ts";

/** Made inside a test, it is closed after it. */
export async function startRegistry(tls?: ServerOptions): Promise<MockRegistry> {
  const registry = await listenAsRegistry(tls);
  releaseAfterTest(registry.close);
  return registry;
}
