import { existsSync, readFileSync } from "node:fs";
import ms from "ms";
import { describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { execute } from "../../src/cli/execute.ts";
import { EXIT } from "../../src/cli/exit.ts";
import { dispatch } from "../../src/cli/program.ts";
import { pipeline } from "../../src/index.ts";
import { SESSION_TIMEOUT } from "../../src/shards/options.ts";
import { parseAddress } from "../../src/telemetry/address.ts";
import { observe } from "../../src/telemetry/observe.ts";
import { KAFKA_VERSION } from "../../src/testing/services/kafka-jars.ts";
import { releaseAfterTest } from "../support/scratch.ts";

// The files name servers that are not there, so a command is parsed and never run.
vi.mock("../../src/cli/execute.ts", () => ({ execute: vi.fn(async () => 0) }));

const fromRoot = (path: string) => new URL(`../../${path}`, import.meta.url);
const read = (path: string) => readFileSync(fromRoot(path), "utf8");

const manifest = JSON.parse(read("package.json"));
const dockerfile = read("docker/Dockerfile");
const { kafka, loader } = parse(read("docker/compose.yaml"), { merge: true }).services;
const pod = parse(read("docker/kubernetes/deployment.yaml")).spec.template.spec;
const [container] = pod.containers;
const unit = read("docker/onceflow-orders.service").replaceAll("\\\n", "");
const setting = (name: string) => new RegExp(`^${name}=(.*)$`, "m").exec(unit)?.[1] as string;

async function flagsOf(args: readonly string[]) {
  vi.mocked(execute).mockClear();
  await dispatch(args);
  return vi.mocked(execute).mock.calls[0][1];
}

describe("the files in docker/", () => {
  test.each([
    ["Compose", loader.command, loader.stop_grace_period],
    ["Kubernetes", container.args, `${pod.terminationGracePeriodSeconds}s`],
    ["systemd", setting("ExecStart").split(/\s+/).slice(2), setting("TimeoutStopSec")],
  ])("%s shares shards, and waits for the last checkpoint", async (_, args, grace) => {
    const { shards, sessionTimeout = SESSION_TIMEOUT } = await flagsOf(args);
    expect(shards).toBeGreaterThan(1);
    expect(ms(grace as ms.StringValue)).toBeGreaterThanOrEqual(sessionTimeout + 5000);
  });

  test("the probes ask for a port and paths that are served", async () => {
    const addressOf = async (args: string[]) => parseAddress((await flagsOf(args)).metrics as string);
    const [{ name, containerPort }] = container.ports;
    expect(await addressOf(container.args)).toEqual({ host: "0.0.0.0", port: containerPort });
    const check = new URL(/'(http:.*?)'/.exec(loader.healthcheck.test.at(-1))?.[1] as string);
    expect((await addressOf(loader.command)).port).toBe(Number(check.port));

    const observation = await observe(
      pipeline("never-run", () => {}),
      {},
      { metrics: 0 },
    );
    releaseAfterTest(() => observation.close());
    const statusOf = async (path: string) => (await fetch(`${observation.metricsUrl}${path}`)).status;
    // A process that is starting is alive, and not ready.
    for (const [probe, status] of Object.entries({ startupProbe: 200, livenessProbe: 200, readinessProbe: 503 })) {
      const { path, port } = container[probe].httpGet;
      expect([probe, port, await statusOf(path)]).toEqual([probe, name, status]);
    }
    expect(await statusOf(check.pathname)).toBe(503);
  });

  test("systemd knows the exit codes", () => {
    expect(setting("SuccessExitStatus")).toBe(`${EXIT.deadLetters}`);
    expect(setting("RestartPreventExitStatus")).toBe(`${EXIT.usage} ${EXIT.replaced}`);
  });

  test("the image is given what it copies, and removes what is installed", () => {
    const copied = [...dockerfile.matchAll(/^COPY (?!--from)(.+) \S+$/gm)].flatMap(([, paths]) => paths.split(" "));
    const given = read("docker/Dockerfile.dockerignore").match(/(?<=^!).+/gm);
    expect(copied.toSorted()).toEqual(given?.toSorted());
    expect(copied.filter((path) => !existsSync(fromRoot(path)))).toEqual([]);
    const locked = Object.keys(JSON.parse(read("package-lock.json")).packages);
    const removed = dockerfile.match(/node_modules\/\S+/g) as string[];
    expect(removed.filter((folder) => !locked.some((path) => `${path}/`.startsWith(`${folder}/`)))).toEqual([]);
    expect(dockerfile).toContain(`/opt/onceflow/${manifest.bin.onceflow} `);
  });

  test("the image's working folder is writable where the rest is not", () => {
    const folder = dockerfile.match(/(?<=^WORKDIR ).+/gm)?.at(-1);
    expect(container.volumeMounts).toContainEqual({ name: "state", mountPath: folder });
    expect(loader.tmpfs[0].split(":")[0]).toBe(folder);
  });

  test("the versions are this project's", () => {
    expect(container.image).toBe(`onceflow:${manifest.version}`);
    expect(kafka.image).toBe(`apache/kafka:${KAFKA_VERSION}`);
  });
});
