import { Box, type BoxProps } from "@mantine/core";
import { CircleAlert } from "lucide-react";
import { Prose } from "./Prose";

/** Shows nothing if there is no message. */
export function Problem({ children, ...props }: BoxProps & { children?: string }) {
  if (!children) return null;
  return (
    <Box role="alert" className="problem" {...props}>
      <CircleAlert />
      <div>
        <Prose>{children}</Prose>
      </div>
    </Box>
  );
}
