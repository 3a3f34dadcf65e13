"""What every client is asked and told. The peers import this too, so it needs only the standard library."""

MODEL = "gpt-4.1"
KEY = "benchmark-key-0123456789"
PROMPT = "Go through the ledger."
RESULT_CHARACTERS = 2_000
# For a frame, a dict of lists and an array. The code itself takes next to no time.
READING = [
    "means = data.groupby(0).agg('mean').reset_index()\nprint(f'{len(data)} rows', means.to_string())",
    "from itertools import islice\nprint(len(data), [(k, sum(v)) for k, v in islice(data.items(), 5)])",
    "print(len(data), data.dtype, np.percentile(data[:999], [5, 50, 95]))",
]

_SENTENCE = "Revenue in the **north** rose by 12.5% over the quarter, while `returns` stayed flat."
_PIECES = [*(f" {word}" for word in _SENTENCE.split())] * 4 + ["\n\n"]


def pieces(count: int) -> list[str]:
    """A Markdown reply, a word to a chunk."""
    return [_PIECES[index % len(_PIECES)] for index in range(count - 1)] + ["."]


def ledger_page(page: int) -> str:
    """Read one page of the ledger."""
    lines = (
        f"Order {page}-{row} was shipped to the northern warehouse and paid in full.\n" for row in range(30)
    )
    return "".join(lines)[: RESULT_CHARACTERS - 1] + "."


def closing(rounds: int, whole: int) -> str:
    """The last reply of a run of tool rounds. `whole` counts the results that its request held unchanged."""
    return f"Read {rounds} pages, and still see {whole}."
