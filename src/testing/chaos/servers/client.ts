import pg from "pg";

/** It stands apart from the servers, whose types are public, so that users need no types for pg. */
export async function connectTo(url: string): Promise<pg.Client> {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  return client;
}
