import { createLogUpdate } from "log-update";
import ms from "ms";
import { printable } from "../text.ts";
import { Progress } from "./progress.ts";
import { type Reporter, STOPPING } from "./reporter.ts";
import { standingText, summed } from "./shards.ts";

/** Keeps one line of progress below the messages. */
export function terminalReporter(still = false): Reporter {
  // Hiding the cursor would leave it hidden after a kill.
  const update = createLogUpdate(process.stderr, { showCursor: true });
  const progress = new Progress();
  const sum = summed();
  let line = "Connecting…";
  let phase: "connecting" | "reading" | "recovering" = "connecting";

  function draw(text: string): void {
    line = text;
    if (!still) update(line);
  }

  function say(text: string): void {
    update.clear();
    process.stderr.write(`${printable(text)}\n`);
    draw(line);
  }

  draw(line);
  return {
    event(happened) {
      const event = sum(happened);
      switch (event.kind) {
        case "shards":
          if (event.held.length === 0) line = "";
          return say(standingText(event));
        case "started": {
          const rebuilt = event.state === "rebuilt" ? ", with state rebuilt from the database" : "";
          const where = event.from
            ? `${event.pipeline} after checkpoint ${event.from.epoch}${rebuilt}`
            : event.pipeline;
          if (phase === "connecting") say(`${event.from ? "Resuming" : "Starting"} ${where}.`);
          if (phase === "recovering") say(`Going on with ${where}.`);
          phase = "reading";
          return progress.restart();
        }
        case "checkpoint":
          return progress.commit(event.run);
        case "progress":
          if (phase === "reading") draw(progress.line(event, performance.now(), process.stderr.columns || 80));
          return;
        case "notice":
          return say(event.message);
        case "recovering":
          if (phase === "reading") phase = "recovering";
          line = `Trying again in ${ms(Math.round(event.delay))}…`;
          return say(event.error.message);
      }
    },
    stopping() {
      // The terminal has echoed ^C on the line below the progress.
      process.stderr.write("\r\x1b[K");
      say(STOPPING);
    },
    leave: () => update.clear(),
    summary({ text }) {
      update.clear();
      process.stderr.write(`${printable(text)}\n`);
    },
  };
}
