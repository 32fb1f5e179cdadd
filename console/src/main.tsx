import "@fontsource-variable/inter/wght.css";
import "@mantine/core/styles.css";
import "@mantine/notifications/styles.css";
import "./shell/theme.css";

import { MantineProvider } from "@mantine/core";
import { Notifications } from "@mantine/notifications";
import { QueryClientProvider } from "@tanstack/react-query";
import { setNonce } from "get-nonce";
import { createRoot } from "react-dom/client";
import { cache } from "./api/cache";
import { takeTokenFromLink } from "./api/session";
import { App } from "./shell/App";
import { colours, nonce, theme } from "./shell/theme";

// For the styles with which a dialog stops the page from scrolling.
setNonce(nonce);
takeTokenFromLink();
addEventListener("hashchange", takeTokenFromLink);

createRoot(document.getElementById("root") as HTMLElement).render(
  <MantineProvider theme={theme} cssVariablesResolver={colours} defaultColorScheme="auto" getStyleNonce={() => nonce}>
    <QueryClientProvider client={cache}>
      <Notifications position="bottom-left" />
      <App />
    </QueryClientProvider>
  </MantineProvider>,
);
