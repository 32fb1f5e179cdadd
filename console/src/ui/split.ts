/** How every `Splitter` looks. */
export const SPLIT = {
  className: "fill",
  lineSize: 1,
  handleColor: "var(--line)",
  withHandle: false,
  getHandleProps: () => ({ "aria-label": "Resize" }),
};
