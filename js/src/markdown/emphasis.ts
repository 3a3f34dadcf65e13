/**
 * Bold and italics in scripts that put no space after them. render/emphasis.py does the same.
 * CommonMark ends `**Note:**` only before a space, so in Chinese its asterisks would show.
 */
import type { MarkdownIt } from "markdown-it";

// Thai and Lao, then Chinese, Japanese and Korean with their punctuation.
export const UNSPACED = /[\u0e00-\u0eff\u3001-\ud7ff\uff00-\uffef]/;

// Markdown would take these for emphasis, and draw `2*3*4` as 234. core/formulas.py has the same.
const NO_EMPHASIS =
  /(?<=[A-Za-z0-9\u0370-\u03ff)\]])(?:\*(?=[A-Za-z0-9\u0370-\u03ff([])|\*\*(?=[0-9]))|(?<=(?<![A-Za-z0-9*])[a-z])\*\*(?=[a-z])|(?<=\()\*(?=\))|__[a-z]+(?:_[a-z]+)*__/y;

export function emphasis({ inline }: MarkdownIt): void {
  inline.ruler.before("emphasis", "no_emphasis", (state, silent) => {
    NO_EMPHASIS.lastIndex = state.pos;
    const [literal] = NO_EMPHASIS.exec(state.src) ?? [];
    if (silent || !literal || state.pos + literal.length > state.posMax) return false;
    state.pending += literal;
    state.pos += literal.length;
    return true;
  });
  inline.State = class extends inline.State {
    override scanDelims(start: number, canSplitWord: boolean) {
      const run = super.scanDelims(start, canSplitWord);
      const [before, after] = [this.src.charAt(start - 1), this.src.charAt(start + run.length)];
      if (this.src[start] !== "*" || !UNSPACED.test(before + after)) return run;
      return { ...run, can_open: !!after.trim(), can_close: !!before.trim() };
    }
  };
}
