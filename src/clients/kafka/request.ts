import type { Connection } from "./library.ts";

export type Done<Response> = (error: Error | null, response?: Response) => void;

/** One version of one request, as the library makes them. */
export type Api<Args extends unknown[], Response> = (
  connection: Connection,
  ...args: [...Args, Done<Response>]
) => void;

/** Gives the response even if it holds error codes, which the caller must read. */
export function request<Args extends unknown[], Response>(
  connection: Connection,
  api: Api<Args, Response>,
  ...args: NoInfer<Args>
): Promise<Response> {
  return new Promise((resolve, reject) => {
    api(connection, ...args, (error, response) => {
      const answer = error ? (error as { response?: Response }).response : response;
      if (answer) resolve(answer);
      else reject(error);
    });
  });
}
