import { context } from "@opentelemetry/api";
import { core, NodeSDK, resources } from "@opentelemetry/sdk-node";
import { messageOf } from "../data/errors.ts";
import { atMost, systemClock } from "../runtime/clock.ts";

/** How long the end of a run waits for a collector, in milliseconds. */
const LAST_EXPORT = 3000;

/** Starts the exporters that the `OTEL_*` variables name. Gives a function that sends what is left. */
export function startExporters(failed: (message: string) => void): () => Promise<void> {
  let told = false;
  const tell = (error: unknown) => {
    // A refused connection is an AggregateError with no message.
    const why = messageOf(error) || String((error as NodeJS.ErrnoException).code);
    if (!told) failed(`Telemetry could not be exported: ${why}. The run goes on.`);
    told = true;
  };
  core.setGlobalErrorHandler(tell);
  const sdk = new NodeSDK({
    resource: resources.defaultResource().merge(resources.resourceFromAttributes({ "service.name": "onceflow" })),
    // The detector of the process would export its arguments, and those can hold a database's password.
    resourceDetectors: [resources.hostDetector, resources.serviceInstanceIdDetector, resources.envDetector],
    logRecordProcessors: [],
  });
  sdk.start();
  // Spans are given their parents, and tracking contexts would slow every promise.
  context.disable();
  return () => atMost(systemClock, LAST_EXPORT, sdk.shutdown().catch(tell));
}
