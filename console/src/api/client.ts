import createClient from "openapi-fetch";
import { toJson } from "./json";
import type { components, paths } from "./routes";
import { useSession } from "./session";

export type Schemas = components["schemas"];

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

async function reasonOf(response: Response): Promise<string> {
  const body = await response.json().catch(() => ({}));
  return body.error ?? body.message ?? `The server answered ${response.status}.`;
}

export const api = createClient<paths>({
  baseUrl: new URL(".", location.href).href,
  bodySerializer: toJson,
  querySerializer: (query) => {
    const all = Object.entries({ ...query, namespace: useSession.getState().namespace || undefined });
    const given = all.filter(([, value]) => value !== undefined).map(([name, value]) => [name, String(value)]);
    return new URLSearchParams(given).toString();
  },
});

const bearer = () => `Bearer ${useSession.getState().token}`;

api.use({
  onRequest: ({ request }) => void request.headers.set("Authorization", bearer()),
  async onResponse({ request, response }) {
    // A late answer to an earlier token says nothing of this one.
    if (response.status === 401 && request.headers.get("Authorization") === bearer()) {
      useSession.setState({ isRefused: true });
    }
    if (!response.ok) throw new ApiError(response.status, await reasonOf(response));
  },
  onError: ({ request }) => (request.signal.aborted ? undefined : new ApiError(0, "The server cannot be reached.")),
});

/** A failure has been thrown by now, so there is data. */
export const answer = async <T>(call: Promise<{ data?: T }>) => (await call).data as T;
