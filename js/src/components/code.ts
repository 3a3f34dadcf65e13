import hljs from "highlight.js/lib/core";
import bash from "highlight.js/lib/languages/bash";
import ini from "highlight.js/lib/languages/ini";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import r from "highlight.js/lib/languages/r";
import sql from "highlight.js/lib/languages/sql";
import yaml from "highlight.js/lib/languages/yaml";
import { h, parse } from "../dom";
import { escapeHtml, markUnseen, visible } from "../text";

const MAX_HIGHLIGHTED = 20_000;
const COPY = '<span class="ca-copy" role="button" tabindex="0" data-lm-suppress-shortcuts="true">Copy</span>';

hljs.configure({ classPrefix: "ca-" });
for (const [name, language] of Object.entries({ bash, ini, javascript, json, python, r, sql, yaml })) {
  hljs.registerLanguage(name, language);
}

export function codeHtml(code: string, language: string): string {
  const coloured = code.length <= MAX_HIGHLIGHTED && hljs.getLanguage(language);
  const html = coloured ? hljs.highlight(code, { language, ignoreIllegals: true }).value : escapeHtml(code);
  return `<div class="ca-code" data-language="${escapeHtml(language)}"><pre><code>${markUnseen(html)}</code></pre>${COPY}</div>`;
}

interface Code {
  code: string;
  language: string;
}

interface ProposedCell extends Code {
  label: string;
  diff?: { path: string; diff: string };
}

/** A call that works on a notebook says at which `place`, and may list its `cells`. */
export function codeBlock(payload: Code & { place?: string; cells?: ProposedCell[] }): Node {
  const block = ({ code, language }: Code) => parse(codeHtml(code, language));
  if (!payload.place) return block(payload);
  const cells = payload.cells?.map((cell) =>
    h(
      "div",
      "ca-cell",
      h("div", "ca-caption", visible(cell.label)),
      block(cell),
      cell.diff && diffBlock(cell.diff),
    ),
  );
  return h(
    "div",
    "ca-cells",
    h("div", "ca-caption", h("b", "", visible(payload.place))),
    ...(cells ?? [block(payload)]),
  );
}

const LINE_KINDS: Record<string, string> = { "+": "ca-added", "-": "ca-removed", "@": "ca-hunk" };

export function diffBlock(payload: { path: string; diff: string }): Node {
  // Only the first two lines can be the header: a removed line may start with "--" too.
  const lines = payload.diff.replace(/^--- .*\n\+\+\+ .*\n/, "").replace(/\n$/, "");
  const body = h("pre");
  for (const line of lines.split("\n"))
    body.append(h("span", LINE_KINDS[line[0] ?? ""], visible(`${line}\n`)));
  return h("div", "ca-diff", h("div", "ca-caption", visible(payload.path)), body);
}
