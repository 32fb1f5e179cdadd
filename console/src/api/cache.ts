import { notifications } from "@mantine/notifications";
import { MutationCache, QueryClient } from "@tanstack/react-query";
import { useSession } from "./session";

export const POLL_MS = 2000;

export const cache = new QueryClient({
  // The server may be on loopback, so it does not matter whether the browser thinks that it is online.
  defaultOptions: {
    queries: { retry: false, networkMode: "always", refetchOnWindowFocus: false },
    mutations: { networkMode: "always" },
  },
  mutationCache: new MutationCache({
    // An action with no place of its own for an error names itself in `meta.failure`.
    onError(error, _variables, _context, { meta }) {
      if (meta?.failure)
        notifications.show({ color: "red", title: String(meta.failure), message: error.message, autoClose: 15_000 });
    },
  }),
});

useSession.subscribe((now, before) => {
  if (now.namespace !== before.namespace || !now.token) cache.clear();
  else if (now.token !== before.token) void cache.invalidateQueries();
});
