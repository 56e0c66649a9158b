import pg from "pg";
import { CHECK_ADDRESS, messageOf, OnceflowError } from "../../data/errors.ts";
import type { Address } from "./address.ts";

// These are matched against an SQLSTATE here and in PL/pgSQL, so they keep to the syntax that both read.

/** Connection, rollback, resources, locks, shutdown, I/O, a standby, an idle timeout and a missing privilege. */
export const PASSING_STATES = "^(08|40|53|55P03|55006|57|58|25006|25P0[34]|42501|72)";

/**
 * Bad data, a constraint, a size limit or a trigger's refusal. PostgreSQL has no class that starts with a letter
 * but F0, HV, P0 and XX, and none from 45 to 52 or from 73 on: those are a trigger's own. 2200H is a used-up sequence.
 */
export const RECORD_STATES = "^(?!2200H|F0|HV|XX)(2[237]|4[4-9]|5[0-2]|5400[01]|7[3-9]|[89A-Z])";

/** A row-level security policy refuses a row under the same SQLSTATE as a missing privilege. */
export const POLICY_MESSAGE = "^new row violates row-level security";

/** What the server said, if that is what caused this error. */
export function serverError(error: unknown): pg.DatabaseError | undefined {
  return error instanceof OnceflowError && error.cause instanceof pg.DatabaseError ? error.cause : undefined;
}

/** The server refused a statement for a reason that will not pass, and the connection is still there. */
export function isRefusal(error: unknown): boolean {
  const said = serverError(error);
  return !!said && (!said.code?.match(PASSING_STATES) || !!said.message.match(POLICY_MESSAGE));
}

export function isRecordFault(error: unknown): boolean {
  return !!serverError(error)?.code?.match(RECORD_STATES);
}

function textOf(error: unknown): string {
  // Node reports a host with several addresses as an AggregateError with no message.
  return messageOf(error instanceof AggregateError ? error.errors[0] : error).replace(/\.$/, "");
}

export function statementError({ label }: Address, cause: unknown): OnceflowError {
  if (cause instanceof OnceflowError) return cause;
  if (!(cause instanceof pg.DatabaseError)) {
    return new OnceflowError("passing", "POSTGRES_LINK_LOST", `Lost the link to ${label}: ${textOf(cause)}.`, {
      cause,
    });
  }
  const { code = "" } = cause;
  const said = `${label} said: ${textOf(cause)} (SQLSTATE ${code}).`;
  if (code === "42501") {
    return new OnceflowError("passing", "POSTGRES_DENIED", `${said} Grant the privilege, and loading goes on.`, {
      cause,
    });
  }
  return code.match(PASSING_STATES)
    ? new OnceflowError("passing", "POSTGRES_UNAVAILABLE", said, { cause })
    : new OnceflowError("fatal", "POSTGRES_ERROR", said, { cause });
}

const NO_TLS_OFFERED = /does not support SSL/;

export function offersNoTls(error: unknown): boolean {
  return error instanceof OnceflowError && NO_TLS_OFFERED.test(messageOf(error.cause));
}

/** PgBouncer gives all its refusals one SQLSTATE, and the client's own have none, so words decide as well. */
const MISTAKES: readonly (readonly [RegExp, code: string, advice: string])[] = [
  [
    /^28000 .*(no encryption|SSL off)|SSL required/,
    "POSTGRES_TLS",
    "If the server wants TLS, add sslmode=verify-full to the URL.",
  ],
  [/^28000 .*certificate|^ERR_(OSSL|SSL)_/, "POSTGRES_TLS", "Check sslcert, sslkey and the key's password."],
  [/^28|authentication failed|no such user/, "POSTGRES_LOGIN_REFUSED", "Check the user and password."],
  [/^3D000|no such database/, "POSTGRES_NO_DATABASE", "Create the database, or correct its name in the URL."],
  [/^42501/, "POSTGRES_LOGIN_REFUSED", "Grant CONNECT on the database."],
  [NO_TLS_OFFERED, "POSTGRES_TLS", "To go without TLS, add sslmode=disable to the URL."],
  [
    /certificate/i,
    "POSTGRES_TLS",
    "Name its authority with sslrootcert=FILE in the URL, or skip the check with sslmode=no-verify.",
  ],
  [/^(22|42)|unsupported startup parameter/, "POSTGRES_BAD_URL", "Check the parameters of the URL."],
];

export function connectError({ label }: Address, cause: unknown): OnceflowError {
  if (cause instanceof OnceflowError) return cause;
  if (textOf(cause).includes("password must be")) {
    const message = `Cannot connect to ${label}: it asks for a password. Set PGPASSWORD, or put one in the URL.`;
    return new OnceflowError("usage", "POSTGRES_LOGIN_REFUSED", message, { cause });
  }
  const what = `Cannot connect to ${label}: ${textOf(cause)}.`;
  const mistake = MISTAKES.find(([sign]) => sign.test(`${(cause as { code?: string }).code} ${textOf(cause)}`));
  return mistake
    ? new OnceflowError("usage", mistake[1], `${what} ${mistake[2]}`, { cause })
    : new OnceflowError("passing", "POSTGRES_UNREACHABLE", `${what} ${CHECK_ADDRESS}`, { cause });
}
