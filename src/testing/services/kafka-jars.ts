import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, OnceflowError } from "../../data/errors.ts";

export const KAFKA_VERSION = "4.4.0";

const ARTIFACTS = [
  ["org.apache.kafka", "kafka_2.13", KAFKA_VERSION],
  ["org.apache.kafka", "kafka-tools", KAFKA_VERSION],
  ["org.slf4j", "slf4j-api", "2.0.17"],
  ["org.slf4j", "slf4j-simple", "2.0.17"],
];

type Artifacts = readonly (readonly string[])[];

const pomOf = (artifacts: Artifacts) => `<project>
<modelVersion>4.0.0</modelVersion><groupId>onceflow</groupId><artifactId>kafka</artifactId><version>0</version>
<dependencies>${artifacts
  .map(
    ([group, artifact, version]) =>
      `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${version}</version></dependency>`,
  )
  .join("\n")}</dependencies>
</project>`;

/** The class path of Apache Kafka and its tools. */
export function kafkaClassPath(): Promise<string> {
  return classPath(`kafka-${KAFKA_VERSION}`, ARTIFACTS);
}

/** Maven fetches these artifacts and what they need once, into a folder of this name in the user's cache. */
export async function classPath(name: string, artifacts: Artifacts): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "onceflow");
  const jars = join(cache, name);
  if (!existsSync(jars)) await fetchJars(cache, jars, artifacts);
  return join(jars, "*");
}

async function fetchJars(cache: string, jars: string, artifacts: Artifacts): Promise<void> {
  await mkdir(cache, { recursive: true });
  const work = await mkdtemp(join(cache, "fetching-"));
  try {
    await writeFile(join(work, "pom.xml"), pomOf(artifacts));
    const goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
    await promisify(execFile)("mvn", ["-B", "-q", goal, "-DoutputDirectory=jars"], { cwd: work });
    // Renamed when whole, so that an interrupted download is never taken for the cache.
    await rename(join(work, "jars"), jars);
  } catch (cause) {
    if (existsSync(jars)) return;
    const said = (cause as { stdout?: string }).stdout || messageOf(cause);
    const message = `Could not fetch ${basename(jars)}, which needs Maven and Java 17 or later: ${said}`;
    throw new OnceflowError("fatal", "SERVICE_FAILED", message, { cause });
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
