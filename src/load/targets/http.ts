import { secretVariable } from "../../clients/secret.ts";
import { http } from "../../sinks/http/http.ts";
import { badLoad } from "../options.ts";
import type { Scheme } from "./scheme.ts";

const SETTINGS = ["batch", "concurrency", "timeout", "maxBytes", "method"];

/** Settings follow a `#`, since that part of a URL is never sent. */
function settingsOf(fragment: string): Record<string, string | number> {
  const settings = [...new URLSearchParams(fragment)].map(([name, value]) => {
    if (SETTINGS.includes(name)) return [name, name === "method" ? value.toUpperCase() : Number(value)];
    throw badLoad(`After its #, an HTTP target takes ${SETTINGS.join(", ")}, as in #batch=500&concurrency=4.`);
  });
  return Object.fromEntries(settings);
}

function headers() {
  const authorization = secretVariable("HTTP_SINK_AUTHORIZATION");
  return authorization === undefined ? {} : { authorization };
}

export const HTTP: Scheme = {
  pattern: /^https?:\/\//i,
  form: "https://host/path",
  open(target) {
    const [url, ...fragment] = target.split("#");
    return http({ url, headers, ...settingsOf(fragment.join("#")) });
  },
  label: () => "http",
};
