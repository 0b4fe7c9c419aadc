// Builds dist/: static files that any host can serve beside a repository's public/ folder.
import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });
cpSync("static", "dist", { recursive: true });
await build({
  entryPoints: ["src/main.ts", "src/vectors.ts"],
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  minify: true,
  legalComments: "linked",
});

// Packed here, because a static host may not compress it.
const runtime = readFileSync("node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.wasm");
writeFileSync("dist/runtime.gzip", gzipSync(runtime, { level: 9 }));

const files = readdirSync("dist").filter((name) => name !== "worker.js" && !name.endsWith(".txt"));
const version = files.reduce((hash, name) => hash.update(readFileSync(`dist/${name}`)), createHash("sha256"));
const shell = { name: `ucww-edge-${version.digest("hex").slice(0, 16)}`, files };
writeFileSync("dist/worker.js", `const SHELL = ${JSON.stringify(shell)};\n${readFileSync("static/worker.js")}`);
