/**
 * Bold and italics in scripts that put no space after them. render/markup.py does the same.
 * CommonMark ends `**Note:**` only before a space, so in Chinese its asterisks would show.
 */
import type { MarkdownIt } from "markdown-it";

// Thai and Lao, then Chinese, Japanese and Korean with their punctuation.
export const UNSPACED = /[\u0e00-\u0eff\u3001-\ud7ff\uff00-\uffef]/;

export function emphasis({ inline }: MarkdownIt): void {
  inline.State = class extends inline.State {
    override scanDelims(start: number, canSplitWord: boolean) {
      const run = super.scanDelims(start, canSplitWord);
      const [before, after] = [this.src.charAt(start - 1), this.src.charAt(start + run.length)];
      if (this.src[start] !== "*" || !UNSPACED.test(before + after)) return run;
      return { ...run, can_open: !!after.trim(), can_close: !!before.trim() };
    }
  };
}
