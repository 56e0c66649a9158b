// Loaded before a program that must stay, with all its threads, on the core that BENCH_CORE names.
if (require("node:worker_threads").isMainThread) {
  require("node:child_process").execFileSync("taskset", ["-apc", process.env.BENCH_CORE, String(process.pid)]);
}
