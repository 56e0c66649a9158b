#!/usr/bin/env node
import { CommanderError } from "commander";
import { EXIT, exitCodeOf } from "./exit.ts";
import { explainError } from "./fault.ts";
import { dispatch } from "./program.ts";
import { printable } from "./text.ts";

function complain(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.usage;
  process.stderr.write(`error: ${printable(explainError(error))}\n`);
  return exitCodeOf(error);
}

// Node's own report would print a stack and the error's properties, which may hold a password.
process.on("uncaughtException", (error) => process.exit(complain(error)));
// A reader that has gone, such as `head`, is no reason to stop a load.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const code = await dispatch(process.argv.slice(2)).catch(complain);
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
// A pipeline's module may hold timers or sockets open.
process.exit(code);
