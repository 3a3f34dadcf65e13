"""Citations, against an oracle: replies are built from parts whose right outcome is known."""

from decimal import ROUND_HALF_UP, Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from codeagent_jupyter.citations.marking import marked
from codeagent_jupyter.citations.numbers import Evidence, values_in

quick = settings(derandomize=True, deadline=None, max_examples=120, database=None)

NOTES = {"bcdf": 1, "ghjk": 2}
MARKERS = st.builds(
    lambda form, source: (form.format(source), f"⟦{NOTES.get(source, 'unknown source')}⟧"),
    st.sampled_from(["[cite:{}]", "[Cite: {}]", "(cite:{})", "【cite:{}】", "[^cite:{}]", r"\[cite:{}\]"]),
    st.sampled_from(list(NOTES)) | st.text("bcdfghjk", min_size=1, max_size=5),
)
IN_CODE = MARKERS.map(lambda marker: (f"`{marker[0]}`",) * 2)
FORGED = st.sampled_from(
    [("⟦1⟧", "(1)"), ("&#10214;2&#x27e7;", "(2)"), ("〚not computed〛", "[not computed]")]
)
WORDS = st.sampled_from(["heavy", "**so**", "企鹅", "cite", "é."]).map(lambda word: (word, word))

# Six digits that are not zero at the end, so that no rounding is ambiguous about its precision.
VALUES = st.builds(
    lambda digits, places: Decimal("".join(digits)).scaleb(-places),
    st.lists(st.sampled_from("1234678"), min_size=6, max_size=6),
    st.integers(3, 5),
)
PRINTED = st.sampled_from(["{}", "mean    {}\ndtype: float64", "np.float64({})", "a,{},b", "{:e}"])
SENTENCES = st.sampled_from(
    ["The mean is {}.", "It is **{}** here", "| a | b |\n|-|-|\n| c | {} |", "均值为{}。"]
)


@quick
@given(st.lists(MARKERS | IN_CODE | FORGED | WORDS, max_size=8), st.sampled_from(["", "- ", "> ", "# "]))
def test_a_note_stands_exactly_where_a_marker_of_this_turn_stood(parts, block):
    written, shown = (block + " ".join(part[side] for part in parts) for side in (0, 1))
    assert marked(written, NOTES.get, None) == shown


@quick
@given(VALUES, st.integers(1, 3), st.sampled_from([-1, 0, 1]), PRINTED, SENTENCES)
def test_a_rounding_passes_and_its_neighbours_are_marked(value, places, steps_off, printed, sentence):
    step = Decimal(1).scaleb(-places)
    stated = str(value.quantize(step, ROUND_HALF_UP) + steps_off * step)
    shown = marked(sentence.format(stated), NOTES.get, Evidence(values_in(printed.format(value))))
    assert shown == sentence.format(f"{stated} ⟦not computed⟧" if steps_off else stated)
