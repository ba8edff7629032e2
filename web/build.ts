// Bundles the page: node build.ts [FOLDER]
import { glob, readFile, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const root = import.meta.dirname;
const outdir = resolve(process.argv[2] ?? join(root, "../geoppd/review/static"));

await rm(outdir, { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["src/main.tsx", "src/index.html", "src/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2025",
  banner: { js: "/* The licences of the libraries in this file are in licences.txt. */" },
  legalComments: "none",
  metafile: true,
});

const bundled = Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
const packages = new Set(
  bundled.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
);
const licences = await Promise.all([...packages].toSorted().map(licenceOf));
await writeFile(join(outdir, "licences.txt"), licences.join(`\n${"-".repeat(80)}\n\n`));

async function licenceOf(folder: string): Promise<string> {
  const [file] = await Array.fromAsync(glob("{LICEN,licen}*", { cwd: join(root, folder) }));
  if (!file) throw new Error(`${folder} has no licence file to ship with the page.`);
  const name = folder.split("node_modules/").at(-1);
  return `${name}\n\n${await readFile(join(root, folder, file), "utf8")}`;
}
