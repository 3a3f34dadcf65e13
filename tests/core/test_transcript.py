import pytest

from codeagent_jupyter.core import events as e
from codeagent_jupyter.core.transcript import CallCard, Prose, QuestionCard, Transcript
from tests.support.folds import FOLDS, whole_turn


def outline(item):
    match item:
        case Prose():
            words = item.text.replace("⟦", "").replace("⟧", "")
            return ["reasoning" if item.reasoning else "text", words, [n.number for n in item.notes or ()]]
        case CallCard():
            assert not (item.result and item.result.unsent)
            withheld = bool(item.result and item.result.withheld)
            return ["call", item.title, item.ending, withheld, [outline(child) for child in item.children]]
        case QuestionCard():
            return ["question", " ".join(item.text.split()), item.chosen]
        case e.Notice():
            return ["notice", item.text]


@pytest.mark.parametrize("name", FOLDS)
def test_events_fold_to_their_items_whenever_the_viewer_came(name):
    events, items = whole_turn(FOLDS[name][0]), FOLDS[name][1]
    for missed in range(len(events) + 1):
        seen = Transcript(events[:missed]).snapshot() + events[missed:]
        assert [outline(item) for item in Transcript(seen).items] == items, missed
