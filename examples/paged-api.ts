// A source plugin for an HTTP API that lists events in pages, oldest first:
//   GET /events?limit=500&after=41  ->  { "items": [{ "id": 42, … }, …], "has_more": true }
// The API must never show an event before one with a lower id, or a cursor would pass that one by.
import {
  type Format,
  json,
  jsonItems,
  jsonText,
  OnceflowError,
  pipeline,
  pollingSource,
  postgres,
  RetryLater,
  retryAfter,
  t,
} from "onceflow";

export function pagedApi<Row>(url: string, format: Format<Row>, token = process.env.API_TOKEN) {
  return pollingSource({
    id: "api:events",
    format,
    every: 200,
    async poll(after: string | undefined, signal) {
      const query = new URLSearchParams({ limit: "500", ...(after && { after }) });
      const headers = token ? { authorization: `Bearer ${token}` } : undefined;
      const response = await fetch(`${url}/events?${query}`, { headers, signal, redirect: "manual" });
      const text = await response.text();
      const what = `The API answered with status ${response.status}.`;
      if (response.status === 429 || response.status >= 500) {
        throw new RetryLater(what, retryAfter(response.headers.get("retry-after")));
      }
      if (response.status === 410) {
        const consequence = "It is read again from its oldest event, so some events may be lost or doubled.";
        const conflict = { code: "CURSOR_EXPIRED", what: `The API no longer has event ${after}.`, consequence };
        return { records: [], cursor: undefined, more: true, conflict };
      }
      if (!response.ok) throw new OnceflowError("fatal", "API_STATUS", what);
      // JSON.parse would round a 64-bit id, so each item stays text until the format decodes it.
      const records = jsonItems(text, "items");
      const last = records.at(-1);
      return { records, cursor: last ? jsonText(last, "id") : after, more: JSON.parse(text).has_more };
    },
  });
}

const Event = t.record({ id: t.int64(), type: t.string(), at: t.timestamp() });

export default pipeline("events", (p) => {
  p.from(pagedApi(process.env.API_URL ?? "http://localhost:8080", json(Event))).to(
    postgres(process.env.DATABASE_URL).table("events"),
  );
});
