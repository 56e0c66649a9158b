import { constants } from "node:os";

/** Under npm or npx one Ctrl-C arrives twice: from the terminal, and passed on by the parent. */
const ECHO_MILLISECONDS = 250;

/** Aborts at the first SIGINT or SIGTERM. A second one ends the process at once, with the shell's code for it. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  let first: number | undefined;
  for (const name of ["SIGINT", "SIGTERM"] as const) {
    process.on(name, () => {
      first ??= performance.now();
      if (performance.now() - first > ECHO_MILLISECONDS) process.exit(128 + constants.signals[name]);
      controller.abort();
    });
  }
  return controller.signal;
}
