import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { type HttpOptions, http, retryAfter } from "../../src/index.ts";
import { checkSink, HttpReceiver } from "../../src/testing/index.ts";
import { makeCertificates } from "../security/certificates.ts";
import { runCli, startCli } from "../support/cli.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { bench, items } from "./running.ts";

async function receiving(records: object[], options: Partial<HttpOptions> = {}) {
  const receiver = await HttpReceiver.start();
  onTestFinished(() => receiver.close());
  return { receiver, job: bench([http({ url: receiver.url, ...options })], records) };
}

test.each([{ batch: undefined }, { batch: 100 }])("it passes the sink suite with batch $batch", async ({ batch }) => {
  const { passed } = await checkSink({
    changes: true,
    refuses: true,
    async create({ key }) {
      const receiver = await HttpReceiver.start();
      receiver.intercept = ({ body }) => (body.includes("refuse me") ? { status: 422 } : undefined);
      return {
        target: () => http({ url: receiver.url, key, batch }),
        read: () => (receiver.clashes.length > 0 ? Promise.reject(receiver.clashes) : receiver.rows()),
        close: () => receiver.close(),
      };
    },
  });
  expect(passed).toEqual(expect.arrayContaining(["refusals", "versions", "types"]));
});

test("a request is the row, its key and its version, and the receiver notices a key with another body", async () => {
  const { receiver, job } = await receiving([{ id: 1, note: "é" }], {
    method: "PUT",
    headers: async () => ({ "X-Team": "a" }),
  });
  const seen = [];
  receiver.intercept = ({ request: { method, headers }, body }) => void seen.push({ method, headers, body });
  await job.run();
  const headers = { "content-type": "application/json", "onceflow-table": "rows", "x-team": "a" };
  expect(seen).toMatchObject([{ method: "PUT", body: '{"id":1,"note":"é"}', headers }]);
  const { "idempotency-key": key, "onceflow-version": version } = seen[0].headers;
  const again = { method: "POST", headers: { ...headers, "idempotency-key": key, "onceflow-version": version } };
  expect((await fetch(receiver.url, { ...again, body: seen[0].body })).status).toBe(204);
  expect((await fetch(receiver.url, { ...again, body: '{"id":2}' })).status).toBe(422);
  expect([receiver.rows().length, receiver.clashes.length]).toEqual([1, 1]);
});

test("passing statuses, cut links and silence are tried again with the same key", async () => {
  const { receiver, job } = await receiving(items(7), { timeout: 500 });
  const faults = [
    ...[408, 409, 429, 500, 503].map((status) => () => ({ status })),
    () => Promise.reject(new Error("Cut.")),
    () => new Promise<never>(() => {}),
  ];
  const keys = new Set<unknown>();
  receiver.intercept = ({ request: { headers }, body }) =>
    keys.size < keys.add(headers["idempotency-key"]).size ? faults[JSON.parse(body).id]() : undefined;
  expect(await job.run()).toMatchObject({ kind: "done" });
  expect([keys.size, receiver.rows().length, job.lead.deadLetters.length]).toEqual([7, 7, 0]);
});

test("Retry-After holds every request back", async () => {
  const { receiver, job } = await receiving(items(20), { concurrency: 2 });
  const arrivals: number[] = [];
  receiver.intercept = () =>
    arrivals.push(performance.now()) <= 2 ? { status: 429, headers: { "retry-after": "1" } } : undefined;
  await job.run();
  expect(arrivals[2] - arrivals[0]).toBeGreaterThanOrEqual(1000);
  expect(receiver.rows()).toHaveLength(20);
  expect(retryAfter(new Date(Date.now() + 60_000).toUTCString())).toBeGreaterThan(50_000);
  expect(["Sun Nov  6 08:49:37 1994", "-1", "soon", null].map(retryAfter)).toEqual([
    0,
    undefined,
    undefined,
    undefined,
  ]);
});

test("a batch that is too large is halved, and a refusal quotes the answer with no secret", async () => {
  const receiver = await HttpReceiver.start();
  onTestFinished(() => receiver.close());
  const url = `${receiver.url.replace("//", "//ann:hunter2@")}/hooks/T0pSecretPathToken?sig=query%2Fsecret`;
  receiver.intercept = ({ request: { url, headers }, body }) => {
    if (JSON.parse(body).length > 2) return { status: 413 };
    const echo = `Bad price\0\n${url} ${headers.authorization} ${atob(headers.authorization.slice(6))} ${headers["x-key"]}`;
    return body.includes('"id":5}') ? { status: 400, body: echo } : undefined;
  };
  const job = bench([http({ url, batch: 8, headers: { "x-key": "sk_live_abc123" } })], items(8));
  await job.run();
  expect(receiver.rows()).toHaveLength(7);
  expect(job.lead.deadLetters.map(({ reason }) => reason)).toEqual([
    "The receiver answered with status 400: Bad price /hooks/***?sig=***%2F*** *** ***= ***:*** sk_***_***",
  ]);
  expect(JSON.stringify(job.lead.contents.books.entry)).not.toMatch(/127\.0|hunter|Secret/);
});

test.each([
  [307, "No redirect is followed"],
  [401, "Check the credentials"],
  [404, "Check the URL"],
])("status %i stops the run, which goes on once the cause is gone", async (status, advice) => {
  const { receiver: other } = await receiving([]);
  const { receiver, job } = await receiving(items(3), { headers: { authorization: "Bearer abc" } });
  let followed = false;
  other.intercept = () => {
    followed = true;
    return undefined;
  };
  receiver.intercept = () => ({ status, headers: { location: other.url } });
  expect(await job.run()).toMatchObject({ kind: "failed", error: { message: expect.stringContaining(advice) } });
  receiver.intercept = () => undefined;
  await job.run();
  expect([followed, receiver.rows().length]).toEqual([false, 3]);
});

test("classify gives a status another meaning", async () => {
  const { receiver, job } = await receiving(items(2), {
    classify: (status) => (({ 409: "accepted", 404: "refused" }) as const)[status],
  });
  receiver.intercept = ({ body }) => ({ status: body.includes("0") ? 409 : 404 });
  expect(await job.run()).toMatchObject({ kind: "done", committed: { deadLetters: 1 } });
});

test("a wrong address or header is told before anything is decided", async () => {
  const closed = await HttpReceiver.start();
  const { url } = closed;
  await closed.close();
  for (const [options, message] of [
    [{ url: `${url}/secret` }, `The receiver at ${url} cannot be reached (ECONNREFUSED). Check the address`],
    [{ url: undefined }, "it has no URL"],
    [{ url: "localhost:80/secret" }, "must look like https://host/path"],
    [{ url, headers: { authorization: "secret\n" } }, "header 1 has a character"],
    [{ url, headers: { authorization: undefined } }, "authorization has no value"],
  ] as const) {
    const job = bench([http(options)], items(1));
    const { error } = (await job.run({ connectTimeout: 1 })) as { error: Error };
    expect(error.message).toContain(message);
    expect([error.message.includes("secret"), job.lead.contents.books.entry]).toEqual([false, undefined]);
  }
});

test.skipIf(lacks("openssl"))("a certificate that nobody vouches for stops the run", async () => {
  const { text } = makeCertificates(scratchFolder());
  const server = createServer({ key: text("server.key"), cert: text("server.crt") }, (_, response) => response.end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const job = bench([http(`https://127.0.0.1:${(server.address() as AddressInfo).port}`)], items(1));
  expect(await job.run()).toMatchObject({ kind: "failed", error: { code: "HTTP_TLS" } });
});

test("load sends each row once through a kill, and shows no secret", async () => {
  const { receiver } = await receiving([]);
  const cwd = scratchFolder();
  const lines = items(300).map(({ id }) => `{"id":${2n ** 60n + BigInt(id)},"n":${id}}`);
  writeFileSync(join(cwd, "in.jsonl"), `${lines.join("\n")}\n`);
  const args = ["load", "in.jsonl", `${receiver.url}/T0pSecretPathToken?sig=hunter2#batch=10`, "--table", "t"];
  const options = { cwd, env: { HTTP_SINK_AUTHORIZATION: "Bearer hunter3" } };
  const tokens = new Set<unknown>();
  receiver.intercept = ({ request }) => {
    tokens.add(request.headers.authorization);
    return receiver.rows("t").length >= 100 ? { status: 503 } : undefined;
  };
  const first = startCli(args, options);
  await first.logged((line) => String(line.message).includes("status 503"));
  await first.stop("SIGKILL");
  receiver.intercept = ({ body }) => (body.includes('"n":299}') ? { status: 422 } : undefined);
  const second = await runCli(args, options);
  expect(second.code, second.stdout + second.stderr).toBe(3);
  expect(receiver.rows("t").sort()).toEqual(lines.slice(0, -1));
  expect([receiver.repeats > 0, receiver.clashes, [...tokens]]).toEqual([true, [], ["Bearer hunter3"]]);
  expect(JSON.stringify([await first.ended, second])).not.toMatch(/hunter|Secret/);
});
