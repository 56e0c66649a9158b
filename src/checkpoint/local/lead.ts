import { resolve } from "node:path";
import type { Decision } from "../../sinks/ledger.ts";
import type { Sink } from "../../sinks/sink.ts";
import { pipelineFolder } from "../folder.ts";
import { Books } from "./books.ts";
import { LocalLedger } from "./ledger.ts";

/** A sink with no targets, which keeps the ledger in the state folder. */
export function localLead(state: string): Sink {
  return {
    kind: "the state folder",
    key: state,
    async connect({ pipeline }) {
      const books = new Books(resolve(pipelineFolder(state, pipeline), "ledger"));
      const ledger = new LocalLedger(books);
      return {
        ledger,
        open: async () => ({}),
        begin: () => ({
          write: async () => undefined,
          prepare: async () => [],
          commit: (decision) => ledger.decide(decision as Decision).then(() => []),
          abort: async () => undefined,
        }),
        close: () => books.close(),
      };
    },
  };
}
