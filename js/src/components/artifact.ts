import { h, OWN_KEYS } from "../dom";
import { ARTIFACT_SCHEMA, ARTIFACT_VERSION, type Artifact, type ArtifactKind } from "../events";
import { visible } from "../text";
import { codeBlock, diffBlock } from "./code";
import { type Held, table } from "./table";

export function output(text: string): HTMLElement {
  return h("pre", { class: "ca-output", tabindex: "0" }, text);
}

export function disclosure(label: Node | string, ...contents: Node[]): HTMLDetailsElement {
  return h("details", "ca-fold", h("summary", OWN_KEYS, label), ...contents);
}

function error({ name, message, traceback }: { name: string; message: string; traceback: string }): Node {
  const headline = h("pre", "ca-output", h("b", "", name), message && `: ${message}`);
  return h("div", "ca-failure", headline, traceback && disclosure("Traceback", output(traceback)));
}

function image(payload: { media_type: string; data: string; alt: string; width?: number | null }): Node {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(payload.media_type)) throw new TypeError("Not a plain picture.");
  const src = `data:${payload.media_type};base64,${payload.data}`;
  const width = payload.width ? String(Math.round(payload.width)) : "";
  return h("div", "ca-image", h("img", { src, width, alt: payload.alt || "Image" }));
}

const KINDS = new Map<string, (payload: never, held: Held) => Node>(
  Object.entries({
    text: ({ text }: { text: string }) => output(text.replace(/\n$/, "")),
    code: codeBlock,
    diff: diffBlock,
    error,
    image,
    table,
  } satisfies Record<ArtifactKind, unknown>),
);

const ICONS = new Map(
  Object.entries({ text: "≡", table: "▦", image: "◩", code: "{}", diff: "±", error: "⚠" }),
);

/** A symbol such as an emoji is drawn as it is. A name that is not a kind's gives way to the kind. */
function symbol(icon: string, kind: string): Node {
  const drawn = /^\P{ASCII}{1,8}$/u.test(icon) ? icon : (ICONS.get(icon) ?? ICONS.get(kind));
  return h("span", { "aria-hidden": "true" }, drawn);
}

function draw(artifact: Artifact & Held): Node {
  const { schema, version, kind, icon, title, payload } = artifact;
  const drawer = KINDS.get(kind);
  if (schema !== ARTIFACT_SCHEMA || version !== ARTIFACT_VERSION || !drawer) throw new TypeError("Unknown.");
  const heading =
    title && kind !== "diff" && h("div", "ca-caption", symbol(icon, kind), " ", h("b", "", visible(title)));
  return h("div", "ca-artifact", heading, drawer(payload as never, artifact as Held));
}

/** Undefined if there are none, or any is unknown or malformed. The caller then shows plain text. */
export function drawArtifacts(artifacts: Artifact[]): Node[] | undefined {
  try {
    return artifacts.length ? artifacts.map(draw) : undefined;
  } catch {
    return undefined;
  }
}
