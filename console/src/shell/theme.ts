import { createTheme, type CSSVariablesResolver } from "@mantine/core";

/** What lets a library's own style sheet past the content security policy. */
export const nonce = document.querySelector<HTMLMetaElement>("meta[property=csp-nonce]")?.nonce ?? "";

export const theme = createTheme({
  primaryColor: "water",
  primaryShade: 7,
  colors: {
    water: [
      "#e8f6f8",
      "#d0ecf1",
      "#a5dae4",
      "#74c6d6",
      "#4db4c9",
      "#2b9fb7",
      "#15879e",
      "#0b7285",
      "#095e6e",
      "#074b58",
    ],
    dark: [
      "#dde3e8",
      "#b9c2ca",
      "#9aa5af",
      "#68747f",
      "#36404a",
      "#2b343d",
      "#222a32",
      "#1a2027",
      "#14191f",
      "#0f1318",
    ],
  },
  fontFamily: "'Inter Variable', system-ui, sans-serif",
  fontSizes: { xs: "0.75rem", sm: "0.8125rem", md: "0.875rem", lg: "1rem", xl: "1.25rem" },
  headings: {
    fontWeight: "600",
    sizes: { h1: { fontSize: "1.25rem" }, h2: { fontSize: "0.9375rem" }, h3: { fontSize: "0.875rem" } },
  },
  defaultRadius: 6,
  cursorType: "pointer",
  respectReducedMotion: true,
  components: {
    Button: { defaultProps: { size: "xs", fz: "sm", fw: 500 } },
    ActionIcon: { defaultProps: { variant: "subtle", color: "gray", size: 30 } },
    Paper: { defaultProps: { radius: 8 } },
    Tooltip: { defaultProps: { openDelay: 400, fz: "xs", multiline: true, maw: 320 } },
    Menu: { defaultProps: { shadow: "md", withInitialFocusPlaceholder: false } },
    Tabs: { defaultProps: { keepMounted: false } },
    Modal: {
      defaultProps: {
        closeButtonProps: { "aria-label": "Close" },
        transitionProps: { duration: 0 },
        overlayProps: { backgroundOpacity: 0.35 },
      },
      styles: { title: { fontWeight: 600 } },
    },
    Notification: { defaultProps: { closeButtonProps: { "aria-label": "Close" }, withBorder: true } },
    InputWrapper: { defaultProps: { inputWrapperOrder: ["label", "input", "error", "description"] } },
  },
});

/** Mantine's own greys and reds are too faint for small text. */
export const colours: CSSVariablesResolver = () => ({
  variables: {},
  light: { "--mantine-color-dimmed": "#5a6570", "--mantine-color-error": "#c22727", "--mantine-color-text": "#1b242c" },
  dark: { "--mantine-color-dimmed": "#9aa5af", "--mantine-color-error": "#ff9191" },
});
