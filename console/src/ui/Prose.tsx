/** The server's descriptions and messages put names in backticks. */
export function Prose({ children }: { children: string }) {
  return children.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}
