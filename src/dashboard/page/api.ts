import type { Api } from "./view.ts";

/** The token leaves the address bar, where a picture of the screen or a bookmark would take it along. */
function token(): string {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname);
  }
  return sessionStorage.getItem("token") ?? "";
}

export async function ask<Name extends keyof Api>(name: Name, asked: Api[Name][0]): Promise<Api[Name][1]> {
  const headers = { authorization: `Bearer ${token()}`, "content-type": "application/json" };
  const response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(asked) }).catch(() => {
    throw new Error("The run does not answer. It may have ended.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Calls `refresh` again and again while the page can be seen, with a rest after each call. */
export async function keepFresh(rest: number, refresh: () => Promise<void>): Promise<never> {
  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise((wake) => setTimeout(wake, rest));
  }
}
