// Loaded before the command line. KILL_AT="ACTION=STATE" kills the process as the journal is about to say so, or with
// the state `running`, just after it has. ACTION is a regular expression for a whole path.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const at = process.env.KILL_AT.lastIndexOf("=");
const [action, state] = [process.env.KILL_AT.slice(0, at), process.env.KILL_AT.slice(at + 1)];
const rename = fs.renameSync;

fs.renameSync = (from, to) => {
  const entries = String(to).endsWith("journal.json") ? JSON.parse(fs.readFileSync(from, "utf8")).pages.entries : [];
  const due = entries.some((entry) => new RegExp(`^${action}$`).test(entry.path) && entry.state === state);
  if (!due || state === "running") rename(from, to);
  if (due) process.kill(process.pid, "SIGKILL");
};
syncBuiltinESMExports();
