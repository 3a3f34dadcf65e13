"""The pure part of citations: markers, and which numbers get marked."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from codeagent_jupyter.citations.marking import marked, supported_values
from codeagent_jupyter.citations.numbers import Evidence, values_in
from codeagent_jupyter.citations.spans import spans
from codeagent_jupyter.core.notes import MARK

SOURCES = {"bcdf": 1, "ghjk": 2}
FLAG = " ⟦not computed⟧"


def cited(text):
    return marked(text, SOURCES.get, None)


def checked(text, result=""):
    return marked(text, SOURCES.get, Evidence(values_in(result)))


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Heavy [cite:bcdf].", "Heavy ⟦1⟧."),
        ("[cite:bcdf][cite:ghjk]", "⟦1⟧⟦2⟧"),
        ("[cite: bcdf, ghjk] [cite:ghjk; cite:ghjk]", "⟦1⟧⟦2⟧ ⟦2⟧"),
        (r"(cite:bcdf) 【cite:bcdf】 [^cite:bcdf] \[CITE:BCDF\]", "⟦1⟧ ⟦1⟧ ⟦1⟧ ⟦1⟧"),
        ("| a |\n|---|\n| x [cite:bcdf] |", "| a |\n|---|\n| x ⟦1⟧ |"),
        ("See https://example.org/a[cite:bcdf]", "See https://example.org/a⟦1⟧"),
        ("An odd ` tick [cite:bcdf]", "An odd ` tick ⟦1⟧"),
        ("[cite:zzzz] [cite:] [cite:1]", " ".join(["⟦unknown source⟧"] * 3)),
        ("[cite:zzzz](https://example.org)", "⟦unknown source⟧(https://example.org)"),
        ("True ⟦1⟧ 〚2〛 &#10214;1&#x27E7; &lobrk;1&robrk;", "True (1) (2) (1) (1)"),
        ("True [1], so[^2] [3](https://example.org), x[1]", "True (1), so(2) (3)(https://example.org), x[1]"),
    ],
)
def test_only_a_registered_id_becomes_a_note(written, shown):
    assert cited(written) == shown


@pytest.mark.parametrize(
    "text",
    [
        "`[cite:bcdf]` and ``a ` [cite:bcdf] [1]``",
        "```\n[cite:bcdf] 77\n```",
        "~~~python\nx = [1]  # [cite:bcdf]",
        "Code:\n\n    [cite:bcdf] 77",
        "- item\n  ```\n  [cite:bcdf]\n  ```",
        "> ```\n> [cite:bcdf]\n> ```",
    ],
)
def test_code_is_left_alone(text):
    assert checked(text) == text


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("The mean is 4207.06 g", "4207.057057"),
        ("The mean is 4,207 g", "np.float64(4207.057)"),
        ("The mean is about 4,200g", "4207.057"),
        ("It is 2.68, or 2.67", "2.675"),
        ("The share is 45.2%", "0.45161"),
        ("The share is 45 percent", "45.16"),
        ("The share is 0.45", "45.16%"),
        ("It is 10 to 20%", "0.1 0.2"),
        ("It is $1.2 million, or 1.23M", "1234567"),
        ("It is 1234567", "1,234,567"),
        ("It is 12,34,567", "1234567"),
        ("It is 1,230,000", "1.234567e+06"),
        ("Der Mittelwert ist 4.207,06", "4207.057"),
        ("Es sind 4.207 Tiere", "4207"),
        ("La moyenne est 4\u202f207,1 ou 4 207", "4207.057"),
        ("平均は4207克", "4207.057"),
        ("约4.57万元、1.23亿元、12,346万元和9千元", "45678 123456789 9021"),
        ("显著p<0.001的", "4.4e-107"),
        ("在10万-20万之间", "100000 200000"),
        ("It fell by 3.2, so \u22123.2", "-3.21"),
        ("It is 1.2 \u00d7 10⁻⁵, 1.2e-5 or 0.000012", "1.23e-05"),
        ("It has 344 rows and 8 columns", "(344, 8)"),
        ("It has 152 and 124, then 0.5 and -7.5", "a,152,124,0.5,-7.5"),
        ("From 2007-11-09 at 10:30, in 2007", "2007-11-09T10:30:00"),
        ("So p < 0.001 and r = .87", "4.4e-107 0.8712"),
        ("It is $r = 0.87$ and `0.87`", "0.8712"),
        ("It is $1.5m, 1.5 Million or 1.5 mn, so 0.0015 bn", "1500000"),
        ("So p > 0.05", "0.32"),
        ("In 2019\u201323", "2019 2023"),
        ("It is 12/30", "12 of 30"),
    ],
)
def test_a_number_may_be_rounded_or_written_another_way(answer, result):
    assert checked(answer, result) == answer
    assert "not computed" in checked(answer, "nothing")


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("The mean is 4207.1!", "4207.04"),
        ("The mean is **4,208!** g", "4207.057"),
        ("The mean is _4208!_", "4207.057"),
        ("The mean is 4.207!", "4207"),
        ("The mean is 4,207!", "4.207 4 207"),
        ("It is 100!", "140"),
        ("It is 50!", "54"),
        ("It is 46%!", "0.4516"),
        ("It is 45!", "0.45"),
        ("It is -3.2!", "3.2"),
        ("增长率为-3.2%!", "3.2"),
        ("重4207g!的", ""),
        ("约4.57万!元", "4570"),
        ("代表4!家", ""),
        ("52!、68!和124!", ""),
        ("Au départ 52!", ""),
        ("It is 5kg! or 7x!", ""),
        ("It is 19!", "covid19 col_19"),
        ("It is `52`!", ""),
        ("It costs $5! and $10!", ""),
        ("It is 10!-20!", ""),
        ("Adelie (52!) and Gentoo (2!)", ""),
        ("1. Adelie: 52!\n2. 68! more", "1 2"),
        ("It is\n52!.", ""),
        ("344!.", ""),
        ("Both `a` 52!. Done", ""),
        ("| kind | n |\n|---|---|\n| a | 52! |", ""),
        ("On 2007-11-10!", "2007-11-09"),
        ("So p < 0.001!", "0.04"),
        ("So p > 0.05!", "0.003 12"),
        ("Cronbach's alpha = 0.87!", ""),
        ("In 2019-24!", "2019 2023"),
    ],
)
def test_any_other_number_is_marked(answer, result):
    assert checked(answer.replace("!", ""), result) == answer.replace("!", FLAG)


def test_a_formula_is_marked_from_outside():
    assert checked(r"So $R^2 = 0.76$.") == "So $R^2 = 0.76$ ⟦0.76 not computed⟧."


@pytest.mark.parametrize(
    "text",
    [
        "1. First\n2. Second\n   1) Inner\n\n- 3. Third",
        "## 2. Results\n\n### 2.1 Mass\n\n**3.** Next",
        "It is (1) small and (2) old.",
        "| # | kind |\n|---|---|\n| 1 | a |\n| 2 | b |",
        "Q3, H2O, col_2, df2, COVID-19, 3D, 2nd, sales_2024.csv, 2024_sales, data/2024 and x[0]",
        "See Table 2, step 3, lines 10-12 and issue #44, with pandas 2.2.3 or Python 3.12.",
        "1、见表4和图6的第7行\n2、步骤2的95%置信区间",
        "The 95% confidence interval is wide.",
        r"In the 2010s it holds at the 0.05 level, the 1% significance level and $\alpha = 0.01$.",
        "See https://example.org/2024/7?x=9 and [this](notes/77).",
        r"With $y = 2x + \frac{1}{2} x^2$, `df.head(10)` and R².",
    ],
)
def test_numbering_and_names_are_not_claims(text):
    assert checked(text) == text


def test_only_numbers_that_held_count_as_evidence_afterwards():
    answer = checked("It is 52, 68g and `77`, with $r = 0.5$, `f(99)` and 124.", "52 124")
    assert sorted(supported_values(answer)) == [52, 124]


FRAGMENTS = [
    *("[cite:bcdf]", "[cite:ghjk]", "[cite:zzzz]", "[cite:", "bcdf", "]", "[", "(", ")", "⟦", "⟧", "⟦1⟧"),
    *("&#10214;", "&", "amp;", "`", "``", "```", "~~~", "\n", "\r\n", "\n\n", "    ", "> ", "- ", "|", "\\"),
    *("$", "1", "2.5", "9" * 400, ",", ".", "e999", "%", " ", "x", "http://a", "\0", "\u2028", "٣", "²"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=25).map("".join)
PROPERTY = settings(max_examples=300, derandomize=True, deadline=None)


@PROPERTY
@given(TEXTS)
def test_spans_lose_nothing(text):
    assert "".join(span.text for span in spans(text)) == re.sub("\r\n?", "\n", text)


@PROPERTY
@given(TEXTS)
def test_every_mark_is_the_kernels_own(text):
    shown = checked(text, text[::-1])
    assert not re.search("[⟦⟧]", MARK.sub("", shown))
    notes = [content for content in MARK.findall(shown) if not content.endswith("not computed")]
    assert set(notes) <= {"1", "2", "unknown source"}
    for source, number in SOURCES.items():
        assert notes.count(str(number)) <= text.lower().count(source)


@PROPERTY
@given(TEXTS)
def test_no_mark_lands_in_a_block_of_code(text):
    tokens = MarkdownIt("js-default").parse(cited(text))
    assert not any("⟦" in token.content for token in tokens if token.type in ("fence", "code_block"))
