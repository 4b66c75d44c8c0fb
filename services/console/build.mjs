import { build } from "esbuild";

await build({
  entryPoints: ["main.tsx", "style.css", "index.html", "icon.svg"].map((file) => `services/console/web/${file}`),
  outdir: "dist/console",
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  logLevel: "warning",
});
