"""What the manual points to exists, and what the product offers is in the manual."""

import dataclasses
import re
import tomllib
import typing
from urllib.parse import unquote, urlsplit

import pytest

from codeagent_jupyter import TurnResult
from codeagent_jupyter.commands.table import COMMANDS
from codeagent_jupyter.core.events import Event
from codeagent_jupyter.core.settings import MODES, TOOL_SETS, AgentSettings
from codeagent_jupyter.providers.table import PROVIDERS
from tests.docs.pages import PAGES, ROOT, label, page

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
EXTRAS = PROJECT["project"]["optional-dependencies"].keys() - {"dev"}
SOURCE_ROOTS = [ROOT, ROOT / "codeagent_jupyter", ROOT / "tests"]


def leads_somewhere(source, link):
    url = urlsplit(link)
    if url.scheme:
        return True
    target = source.path.parent / unquote(url.path) if url.path else source.path
    return target.exists() and (not url.fragment or unquote(url.fragment) in page(target).anchors)


@pytest.mark.parametrize("source", PAGES, ids=label)
def test_links_and_anchors_lead_somewhere(source):
    assert [link for link in source.links if not leads_somewhere(source, link)] == []


@pytest.mark.parametrize("source", PAGES, ids=label)
def test_the_files_commands_and_extras_that_a_page_names_exist(source):
    code = "\n".join([*source.code_spans, *(block.text for block in source.blocks)])
    folders = {path.name for root in SOURCE_ROOTS for path in root.iterdir() if path.is_dir()}
    paths = re.findall(r"(?<![\w./-])\w+/[\w./-]*\.(?:py|ts|mjs|ipynb)\b", code)
    ours = [path for path in paths if path.split("/")[0] in folders]
    assert [path for path in ours if not any((root / path).exists() for root in SOURCE_ROOTS)] == []
    modules = [ROOT / name.replace(".", "/") for name in re.findall(r"-m (benchmarks[\w.]*)", code)]
    assert [m for m in modules if not (m.with_suffix(".py").exists() or (m / "__main__.py").exists())] == []
    assert set(re.findall(r"(?<!%)%agent ([a-z]+)", code)) <= COMMANDS.keys()
    extras = re.findall(r'install "\.\[([\w,]+)\]', code)
    assert {name for names in extras for name in names.split(",")} <= EXTRAS
    pinned = re.findall(r'"([^"]+>=[^"]+)"', " ".join(re.findall(r"pip install .*", code)))
    assert set(pinned) <= {
        need for name in EXTRAS for need in PROJECT["project"]["optional-dependencies"][name]
    }


def test_nothing_says_to_install_this_package_by_name():
    """It is on no registry, so the name would fetch a stranger's."""
    by_name = re.compile(r"""(install|uvx|uv add)( -\S+)* [`"'\\]*codeagent|codeagent[-_]jupyter\[""", re.I)
    patterns = ("*.md", "docs/*.md", "notebooks/*.ipynb", "codeagent_jupyter/**/*.py", "js/src/**/*.ts")
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    assert [path for path in paths if by_name.search(path.read_text(encoding="utf-8"))] == []


def test_the_readme_lists_every_page():
    english = {each.name for each in PAGES if each.name.startswith("docs/") and ".zh-CN" not in each.name}
    assert english - set(page("README.md").links) == set()


def camel(name):
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


SETTINGS = {camel(name) for name in AgentSettings.class_trait_names(config=True)} - {"mode"}
LAYERS = PROJECT["tool"]["importlinter"]["contracts"][0]["layers"]
LISTS = {
    "commands": ("docs/commands.md", COMMANDS),
    "settings": ("docs/settings.md", SETTINGS),
    "tool sets": ("docs/settings.md", TOOL_SETS),
    "modes": ("docs/permissions.md", MODES),
    "providers": ("docs/providers.md", PROVIDERS),
    "events": ("docs/embedding.md", [event.type for event in typing.get_args(Event)]),
    "result fields": ("docs/embedding.md", [field.name for field in dataclasses.fields(TurnResult)]),
    "extras": ("docs/getting-started.md", EXTRAS),
    "packages": ("docs/architecture.md", re.findall(r"\w+", " ".join(LAYERS))),
}


@pytest.mark.parametrize(("name", "members"), LISTS.values(), ids=LISTS)
def test_a_list_in_the_manual_is_complete(name, members):
    spans = (re.sub(r"^(%agent |permissions\.)", "", span) for span in page(name).code_spans)
    assert set(members) - {span.partition(" ")[0] for span in spans} == set()
