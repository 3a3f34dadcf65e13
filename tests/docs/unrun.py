"""The examples that the tests do not run, and why. Any other has to run."""

import re

REASONS = {
    r"%?pip install ": "It changes the environment. test_references.py checks its extras.",
    r"python scripts/run\.py ": "It builds an environment and runs these tests. .ci/run uses it.",
    r"python scripts/record_demos\.py": "It needs a real model, and rewrites the notebooks.",
    r"(\w+=\S+ )*python (-m )?benchmarks[./]": "It takes minutes. test_references.py checks that it exists.",
    r"CODEAGENT_TEST_LONG=1 pytest ": "It runs these tests, at a length that takes many minutes.",
    r"%agent model local$": "It downloads 1.9 GB. tests/providers/local runs it with a tiny model.",
    r"(flowchart|sequenceDiagram)\b": "It is a diagram, and Mermaid is not a dependency.",
}


def is_excused(text):
    return any(re.match(pattern, text) for pattern in REASONS)
