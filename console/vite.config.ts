import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const server = process.env.WEIR_SERVER ?? "http://127.0.0.1:8080";

export default defineConfig({
  base: "./",
  plugins: [react()],
  // The binary puts each answer's nonce in its place.
  html: { cspNonce: "__NONCE__" },
  // The content security policy allows no font in a data URL.
  build: { assetsInlineLimit: 0, chunkSizeWarningLimit: 1000, reportCompressedSize: false },
  server: { proxy: { "^/(api|streamprocessor|servicegateway)/": server } },
});
