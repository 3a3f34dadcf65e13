// Builds everything that the Python package serves from its static/ folder, and the Lab extension.
import { execFile } from "node:child_process";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const STATIC = "../codeagent_jupyter/static";
const LAB = "dist/labextension";
const LAB_PACKAGE = "dist/package";
const NAME = "codeagent-jupyter";
const packages = new Set();
const external = new Set();
const { resolve } = createRequire(import.meta.url);

async function bundle(entry, options = {}) {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    absWorkingDir: process.cwd(),
    bundle: true,
    minify: true,
    format: "esm",
    legalComments: "none",
    metafile: true,
    write: false,
    ...options,
  });
  for (const path of Object.keys(metafile.inputs)) {
    const folder = path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0];
    if (folder) packages.add(folder);
  }
  for (const { imports } of Object.values(metafile.outputs)) {
    for (const each of imports) if (each.kind === "import-statement") external.add(each.path);
  }
  return outputFiles[0].text.trim();
}

const cssAsText = {
  name: "css-as-text",
  setup: (builder) =>
    builder.onLoad({ filter: /\.css$/ }, async ({ path }) => ({
      contents: await bundle(path, { loader: { ".woff2": "dataurl" } }),
      loader: "text",
    })),
};

async function licence(folder) {
  const { name, version } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
  const file = (await readdir(folder)).find((each) => /^licen[cs]e/i.test(each));
  if (!file) throw new Error(`${name} is bundled, and has no licence file.`);
  return `${name} ${version}\n\n${(await readFile(`${folder}/${file}`, "utf8")).trim()}\n`;
}

/** Bundles the extension as an npm package, which Lab's builder turns into what Lab loads. */
async function labExtension() {
  const code = await bundle("src/lab/index.ts", {
    external: ["@jupyterlab/*", "@lumino/*"],
    plugins: [cssAsText],
  });
  const [, version] = (await readFile("../pyproject.toml", "utf8")).match(/^version = "(.*)"/m);
  // The builder would ask for its own release of each, and any Lab 4 will do.
  const sharedPackages = Object.fromEntries(
    [...external].map((name) => [name, { bundled: false, requiredVersion: false }]),
  );
  const jupyterlab = { extension: true, schemaDir: "schema", outputDir: "../labextension", sharedPackages };
  await write(LAB_PACKAGE, {
    "package.json": JSON.stringify({
      name: NAME,
      version,
      description: "The agent's side panel.",
      jupyterlab,
    }),
    "index.js": code,
    "schema/panel.json": await readFile("src/lab/panel.schema.json", "utf8"),
  });
  const builder = resolve("@jupyter/builder/lib/build-labextension.js");
  const core = resolve("@jupyterlab/core-meta/core.package.json");
  await promisify(execFile)(process.execPath, [builder, "--core-package-file", core, LAB_PACKAGE]);
  await rm(LAB_PACKAGE, { recursive: true });
  await write(LAB, { "install.json": JSON.stringify({ packageManager: "python", packageName: NAME }) });
}

async function write(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(`${folder}/${name}`), { recursive: true });
    await writeFile(`${folder}/${name}`, text);
  }
}

/** A script with no address of its own goes by this name in stack traces. */
async function script(name, options) {
  return `${await bundle(`src/entries/${name}.ts`, options)}\n//# sourceURL=${NAME}/${name}.js\n`;
}

const saved = { script: await script("saved", { format: "iife" }), styles: {} };
for (const name of ["base", "prose", "code", "card", "table", "notes"]) {
  saved.styles[name] = await bundle(`src/styles/${name}.css`);
}
const files = {
  "loader.js": await script("loader"),
  "widget.js": await script("widget", { plugins: [cssAsText] }),
  "saved.json": JSON.stringify(saved),
};
await labExtension();
const licences = await Promise.all([...packages].sort().map(licence));
files["THIRD_PARTY_LICENSES.txt"] = licences.join(`\n${"-".repeat(80)}\n\n`);

await write(STATIC, files);
