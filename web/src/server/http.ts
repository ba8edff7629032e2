import { signal } from "@preact/signals";

/** False from a request that got no answer, until the server answers again. */
export const connected = signal(true);

/** A failed request, in words for the user. The code is the server's, or "lost" without an answer. */
export class Failure extends Error {
  readonly code: string;

  constructor(message: string, code: string) {
    super(message);
    this.code = code;
  }
}

export async function get<T>(path: string, options?: RequestInit): Promise<T> {
  let response, text;
  try {
    // Addresses are relative, since the page's own holds the token.
    response = await fetch(`api/${path}`, { cache: "no-store", priority: "high", ...options });
    text = await response.text();
  } catch {
    connected.value = false;
    throw new Failure("geoppd does not answer.", "lost");
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const body = isJson ? JSON.parse(text) : {};
  if (response.ok) return body;
  throw new Failure(
    body.error ?? `geoppd could not do that (error ${response.status}).`,
    body.code ?? "fault",
  );
}

export function post<T>(path: string, body: object = {}, headers: Record<string, string> = {}): Promise<T> {
  if (body instanceof FormData) return get(path, { method: "POST", body });
  headers = { ...headers, "Content-Type": "application/json" };
  return get(path, { method: "POST", body: JSON.stringify(body), headers });
}
