"""The browser draws the items that `Transcript` keeps: tests/core/test_transcript.py has the other half."""

from codeagent_jupyter.core.transcript import Transcript
from tests.browser.test_drawing_components import View
from tests.support.folds import FOLDS, whole_turn

ITEMS = """(turn) => {
  const words = (...nodes) => nodes.map((node) => node.textContent).join("").split(/\\s+/).join(" ").trim();
  const item = (element) => {
    const all = (selector) => [...element.querySelectorAll(`:scope > ${selector}`)];
    if (element.matches(".ca-card")) {
      const [title, ending] = ["b", ".ca-state"].map((part) => words(...all(`details > summary > ${part}`)));
      const children = all("details > .ca-call > .ca-nest > *").map(item);
      return ["call", title, ending, all(".ca-result > .ca-unsent").length > 0, children];
    }
    if (element.matches(".ca-fold")) return ["reasoning", words(...all(".ca-prose")), []];
    if (element.matches(".ca-prose")) {
      const notes = element.parentNode.querySelectorAll(".ca-notes .ca-note");
      const own = [...notes].filter((note) => element.nextElementSibling?.contains(note));
      return ["text", words(element), own.map((note) => Number(words(note)))];
    }
    const nodes = [...element.childNodes];
    if (all("b").length) return ["question", words(...nodes.slice(0, -1)), words(nodes.at(-1))];
    return ["notice", words(element)];
  };
  return [...turn.querySelectorAll(".ca-body > :not(.ca-prose + .ca-notes)")].map(item);
}"""


def test_events_are_drawn_as_their_items_whenever_the_viewer_came(lab):
    with lab.new_page() as page:
        view = View(page)
        for name, (events, items) in FOLDS.items():
            events = whole_turn(events)
            for missed in (0, len(events) // 2, len(events) - 1):
                view.emit(*Transcript(events[:missed]).snapshot(), kind="state")
                view.emit(*events[missed:])
                assert view.turn.evaluate(ITEMS) == items, (name, missed)
