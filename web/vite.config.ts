import { defineConfig } from "vite";

// One script, one stylesheet and the licences of what they include. Python inlines all three.
export default defineConfig({
  build: {
    outDir: "../src/turnmeter/render/web/bundle",
    emptyOutDir: true,
    license: { fileName: "licences.txt" },
    lib: {
      entry: "src/main.tsx",
      name: "turnmeter",
      formats: ["iife"],
      fileName: () => "page.min.js",
      cssFileName: "page.min",
    },
  },
});
