import { readFileSync } from "node:fs";
import { Command, Option } from "commander";
import { OWN_CODE } from "../runtime/own-code.ts";
import { batchOptions } from "./batch/flags.ts";
import { type ChaosFlags, chaosOptions } from "./chaos/options.ts";
import { type DevFlags, devOptions } from "./dev/flags.ts";
import { EXIT } from "./exit.ts";
import { type Flags, rewindOptions, runOptions, workersOption } from "./flags.ts";
import { fileJob, type Job, jobOf, loadJob } from "./job.ts";
import { letterCommands } from "./letter-flags.ts";
import { loadOptions } from "./load/flags.ts";
import { type ObserveFlags, observeOptions, uiOption } from "./observe/flags.ts";
import { printable } from "./text.ts";

type Action = (job: Job, flags: Flags) => Promise<number>;

const EITHER = "(SOURCE TARGET --table NAME | FILE)";
const SAME = "Give it the same arguments and options as load or run.";
const EXAMPLES = `
Examples:
  onceflow demo
  onceflow load kafka://localhost:9092/orders postgres://localhost/shop --table orders
  onceflow load 'logs/*.jsonl.gz' duckdb:logs.duckdb --table events
  onceflow load kafka://localhost:9092/orders parquet:lake --table orders --partition-by at:date
  onceflow load kafka://localhost postgres://localhost/shop --topics 'shop\\.public\\.(.+)' --table '{1}' --format debezium
  onceflow run pipeline.ts

Exit codes: 0 done, 1 fault, 2 wrong usage, 3 done with dead letters, 4 replaced by another copy`;

/** Runs the command that the arguments name, and gives its exit code. A command's code is loaded when it is used. */
export async function dispatch(argv: readonly string[]): Promise<number> {
  const { version } = JSON.parse(readFileSync(new URL("../package.json", OWN_CODE), "utf8"));
  const program = new Command("onceflow")
    .description("Loads warehouses from Kafka and files, exactly once.")
    .version(version)
    .addHelpText("after", EXAMPLES)
    .configureOutput({ outputError: (message, write) => write(printable(message)) })
    .exitOverride();
  let code: number = EXIT.done;

  function command(name: string, usage: string, options: readonly Option[], make: typeof jobOf, action: Action) {
    const [own, group] = name.split(" ").reverse();
    const parent = program.commands.find((other) => other.name() === group) ?? program;
    const added = parent.command(own).usage(`${usage} [options]`).allowExcessArguments();
    for (const option of options) added.addOption(option);
    return added.action(async (flags: Flags) => {
      const job = await make({ command: name, operands: added.args, flags, argv });
      code = await action(job, flags);
    });
  }

  const execute: Action = async (job, flags) => (await import("./execute.ts")).execute(job, flags);
  const running = () => [...runOptions(), ...observeOptions()];
  const load: Action = async (job, flags) =>
    flags.dryRun ? (await import("./load/dry-run.ts")).showDryRun(job) : execute(job, flags);
  command("load", "SOURCE TARGET --table NAME", [...loadOptions(), ...running()], loadJob, load)
    .summary("load a topic or files into a table")
    .description(
      "Loads SOURCE into a table of TARGET. The same command, run again, resumes.\n\n" +
        "  SOURCE  kafka://host:port[,host:port]/topic, a postgres:// URL, or a file, folder or quoted glob\n" +
        "  TARGET  postgres://user@host:port/database, duckdb:FILE, parquet:FOLDER, jsonl:FOLDER,\n" +
        "          kafka://host:port/topic, https://host/path, or plugin:MODULE#ARGUMENT",
    );
  command("run", "FILE", [...running(), ...batchOptions()], fileJob, execute)
    .summary("run a pipeline or a workflow")
    .description(
      "Runs the pipeline or workflow that a TypeScript or JavaScript FILE exports by default, or resumes it.",
    );

  const dev: Action = async (job, flags) =>
    (await import("./dev/dev.ts")).develop(job.program as string, flags as DevFlags);
  command("dev", "FILE", devOptions(), fileJob, dev)
    .summary("preview each step's rows at every save, and cache steps")
    .description("Shows the rows of each step, and again when a file is saved. It writes to no sink and no offset.");

  // Whatever follows `load` or `run` is accepted, so that only the command's name has to be changed.
  const shared = () => [...loadOptions(), ...running(), ...batchOptions()].map((option) => option.hideHelp());
  const yes = (what: string) => [new Option("--yes", what), ...shared()];
  const status: Action = async (job, { json }) => (await import("./batch/status.ts")).showAnyStatus(job, json);
  const resolve: Action = async (job, flags) => (await import("./repair.ts")).resolveJob(job, flags.yes);
  const reset: Action = async (job, flags) => (await import("./repair.ts")).resetJob(job, flags.yes);
  command("status", EITHER, [new Option("--json", "print one JSON object"), ...shared()], jobOf, status)
    .summary("show the last checkpoint, positions, lag and dead letters")
    .description(`Shows the last checkpoint, positions, lag and dead letters, and changes nothing. ${SAME}`);
  command("resolve", EITHER, yes("accept it"), jobOf, resolve)
    .summary("review and accept what has stopped a pipeline")
    .description(`Shows what has stopped a pipeline, and what going on would lose or double. ${SAME}`);
  command("reset", EITHER, yes("also if a target holds rows, which the next run would double"), jobOf, reset)
    .summary("forget positions and state, to start over")
    .description(`Forgets a pipeline's positions and state, and deletes no rows. ${SAME}`);

  const clear: Action = async (job, flags) => (await import("./batch/clear.ts")).clearJob(job, flags);
  command("clear", "FILE", yes("also if the workflow has not ended"), fileJob, clear)
    .summary("delete a staged run's spools, or a workflow's journal")
    .description("Deletes a staged run's spools and journal, or a workflow's journal. What was committed stays.");

  const reshard: Action = async (job) => (await import("./reshard.ts")).reshardJob(job);
  command("reshard", `${EITHER} --shards N`, shared(), jobOf, reshard)
    .summary("change the number of shards, keeping positions and state")
    .description(`Gives a stopped pipeline N shards, in one transaction. ${SAME}`);

  const rewind: Action = async (job, flags) => (await import("./rewind.ts")).rewindJob(job, flags);
  command("rewind", `${EITHER} --to TIME`, [...rewindOptions(), ...yes("go ahead")], jobOf, rewind)
    .summary("take positions, state and rows back to a time, to rebuild them")
    .description(`Shows what going back to a time would delete, and does it in one transaction. ${SAME}`);

  program
    .command("dead-letters")
    .summary("list, show, export, replay or discard refused records")
    .description(`Works on the records that a pipeline has refused. ${SAME}`);
  for (const [name, summary, options] of letterCommands()) {
    const action: Action = async (job, flags) => (await import("./dead-letters.ts")).letterActions[name](job, flags);
    command(`dead-letters ${name}`, EITHER, [...options, ...shared()], jobOf, action).description(summary);
  }

  const explain: Action = async (job, { mermaid }) => (await import("./explain.ts")).explainJob(job, mermaid);
  command("explain", "FILE", [new Option("--mermaid", "print a Mermaid chart"), workersOption()], fileJob, explain)
    .summary("show a pipeline's plan")
    .description("Prints the steps as written and as planned, and each field's lineage. It connects to nothing.");

  const chaos = program
    .command("chaos")
    .usage("(FILE | --command COMMAND) [options]")
    .allowExcessArguments()
    .summary("put a pipeline or any loader through real faults, and audit it")
    .description(
      "Runs a pipeline FILE, or any loader, on scratch servers through kills, outages and lost commits, " +
        "and checks that nothing is lost or doubled.",
    )
    .action(async (flags: ChaosFlags) => {
      code = await (await import("./chaos/chaos.ts")).runChaos(chaos.args, flags, argv);
    });
  for (const option of chaosOptions()) chaos.addOption(option);

  program
    .command("debug")
    .argument("<address>", "what a run with --ui has printed")
    .argument("[command...]", "such as pause, step, continue or: break STEP if FIELD = VALUE")
    .allowUnknownOption()
    .summary("pause, step and break a running pipeline")
    .description("Gives a running pipeline's debugger one command or, with none, those of standard input.")
    .action(async (address: string, words: string[]) => {
      code = await (await import("./observe/attach.ts")).attach(address, words);
    });

  program
    .command("demo")
    .summary("watch a load survive being killed")
    .description("Loads generated orders into a throwaway PostgreSQL, kills the loader three times, and counts.")
    .addOption(Object.assign(uiOption(), { description: "run a pipeline under the dashboard instead, at [HOST:]PORT" }))
    .action(async ({ ui }: ObserveFlags) => {
      code = await (ui ? (await import("./demo/tour.ts")).tour(ui) : (await import("./demo/demo.ts")).demo());
    });

  await program.parseAsync(argv, { from: "user" });
  return code;
}
