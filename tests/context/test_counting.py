import base64
import io
import random
import sys

import PIL.Image
import pytest

from codeagent_jupyter.context.budget import Budget
from codeagent_jupyter.context.counting import Counter, Measure
from codeagent_jupyter.context.estimate import estimate, image_tokens
from codeagent_jupyter.core.messages import Image, UserMessage
from codeagent_jupyter.core.model import Request, ToolSchema


# The larger count of o200k_base and cl100k_base, from tiktoken 0.14.
@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Which region grew fastest last year? Plot it by quarter, and explain the gaps.", 17),
        ("df.groupby(['region', 'q'])['sales'].agg(['mean', 'std']).round(2)", 22),
        ("   id      x  k\n0  17  0.126  3\n1  18 -0.132  7\n2  19  0.640  1\n", 45),
        (str(list(range(10)) * 20), 600),
        (base64.b64encode(random.Random(1).randbytes(600)).decode(), 566),
        ("".join(random.Random(1).choices("acgt", k=600)), 288),
        ("a b c x y z " * 30, 181),
        ("哪个地区的销售额增长最快", 15),
        ("Постройте график по кварталам", 15),
        ("🙂📈🧬" * 10, 80),
    ],
    ids=["prose", "code", "table", "digits", "base64", "dna", "letters", "chinese", "russian", "emoji"],
)
def test_the_estimate_is_high_but_not_wild(text, tokens):
    assert tokens <= estimate(text) <= 2.2 * tokens


def test_tool_schemas_and_images_count():
    def picture(side):
        PIL.Image.new("L", (side, side)).save(data := io.BytesIO(), "PNG")
        return UserMessage("", (Image("image/png", base64.b64encode(data.getvalue()).decode()),))

    counter = Counter("", estimate)
    tool = ToolSchema("T", "word " * 200, {"type": "object"})
    assert counter.request(Request("", (), (tool,))) > counter.request(Request("", ())) + 200
    assert 255 < counter.message(picture(64)) < 400
    assert 1000 * 1000 / 750 < counter.message(picture(1000)) < 2000
    assert counter.message(UserMessage("", (Image("image/png", "broken"),))) > 2000


def test_the_providers_count_replaces_ours_until_a_compaction():
    measure = Measure().updated(1000, 600, 0, images=False)
    assert (measure.tokens(1100, 0), measure.tokens(800, 1)) == (700, 800)
    measure = Measure().updated(1000, 2000, 0, images=False)
    assert (measure.tokens(1100, 0), measure.tokens(800, 1)) == (2200, 1600)
    assert Measure().updated(1000, 2000, 0, images=True).tokens(800, 1) == 800


@pytest.mark.parametrize("reported", [0, 100, 900, 50_000], ids=["none", "uncached", "stuck", "absurd"])
def test_a_report_that_cannot_be_right_is_ignored(reported):
    measure = Measure().updated(1000, 900, 0, images=False)
    assert measure.updated(2000, reported, 0, images=False) == measure


@pytest.mark.parametrize("window", [4096, 8192, 32_768, 200_000, 1_000_000])
@pytest.mark.parametrize("cap", [None, 500, 10_000_000])
def test_prompt_and_reply_share_the_window(window, cap):
    budget = Budget.of(window, cap)
    assert window * 0.45 < budget.prompt < window - budget.reply
    assert budget.prompt + (budget.cap(cap, budget.prompt) or 0) < window


def test_without_pillow_an_image_counts_as_the_largest(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert image_tokens(Image("image/png", "AAAA")) == 5_000
