import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

interface Session {
  token: string;
  /** Empty for the gateway's own. */
  namespace: string;
  /** The server has refused the token. */
  isRefused: boolean;
}

/** It lasts as long as the tab does, so that no token is left on the disk. */
export const useSession = create<Session>()(
  persist((): Session => ({ token: "", namespace: "", isRefused: false }), {
    name: "weir/session",
    storage: createJSONStorage(() => sessionStorage),
  }),
);

/** `weir serve` prints a link to `#token=…`. The token must not stay in the address bar or its history. */
export function takeTokenFromLink() {
  const link = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const token = link.get("token");
  if (!token) return;
  useSession.setState({ token, namespace: link.get("namespace") ?? "", isRefused: false });
  location.replace("#/");
}
