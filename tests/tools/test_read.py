import asyncio
import json
import os
import re
import threading

import pytest
from PIL import Image

from codeagent_jupyter.core.errors import ToolError
from codeagent_jupyter.tools.files import disk
from tests.support.tool_calls import Calls


@pytest.fixture
def call(project):
    return Calls()


@pytest.mark.parametrize("data", ["a\né\n", "\ufeffa\r\né\r\n", "a\ré", "a\r\né\n"])
def test_files_read_the_same_however_they_were_saved(call, project, data):
    (project / "a.txt").write_bytes(data.encode())
    assert call("Read", file_path="a.txt") == "1\ta\n2\té"


def test_pages_cover_the_file_and_each_is_short_enough_to_go_uncut(call, project):
    lines = [f"row {n}" for n in range(5000)]
    (project / "a.txt").write_text("\n".join(lines))
    seen, offset = [], 1
    while offset:
        page = call("Read", file_path="a.txt", offset=offset)
        assert len(page) < 15_000
        seen += re.findall(r"(?m)^\d+\t(.*)", page)
        offset = next(iter(re.findall(r"offset=(\d+)", page)), None)
    assert seen == lines
    assert call("Read", file_path="a.txt", offset=3, limit=1).startswith("3\trow 2\n[More follows")
    with pytest.raises(ToolError, match="ends at line 5000"):
        call("Read", file_path="a.txt", offset=10**30)


def test_a_huge_line_in_a_huge_file_is_cut(call, project):
    (project / "a.json").write_text("x" * 12_000_000 + "\nend")
    page = call("Read", file_path="a.json")
    assert len(page) < 2100
    assert page.endswith("limit=1 shows more]\n2\tend")
    assert 10_000 < len(call("Read", file_path="a.json", limit=1)) < 15_000


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"PAR1\0\1", "binary file"),
        ("a,b".encode("utf-16"), "UTF-16"),
        ("a\ncafé".encode("cp1252"), "not UTF-8 text: line 2 has the byte 0xe9"),
    ],
)
def test_what_is_not_text_is_named(call, project, data, message):
    (project / "a").write_bytes(data)
    with pytest.raises(ToolError, match=message):
        call("Read", file_path="a")


@pytest.mark.parametrize(("name", "message"), [("none", "does not exist"), (".", "folder"), ("pipe", "pipe")])
def test_what_is_not_a_file_is_named(call, name, message):
    os.mkfifo("pipe")
    with pytest.raises(ToolError, match=message):
        call("Read", file_path=name)


def test_a_notebook_is_cells_without_base64(call, project):
    plot = {"output_type": "display_data", "data": {"image/png": "QUJD" * 500, "text/plain": ["<Figure>"]}}
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'a'"}
    cells = [
        {"cell_type": "markdown", "source": "![](data:image/png;base64,QUJD)"},
        {"cell_type": "code", "source": ["a = 1\n", "plot()"], "outputs": [plot, error]},
    ]
    source = json.dumps({"cells": cells})
    (project / "a.ipynb").write_text(source, encoding="utf-8-sig")
    (project / "damaged.ipynb").write_text("<<<<<<< HEAD\n" + source)
    page, damaged = call("Read", file_path="a.ipynb"), call("Read", file_path="damaged.ipynb")
    assert "3\t--- cell 2 (code) ---\n4\ta = 1\n5\tplot()" in page
    assert "[image/png]" in page and "KeyError: 'a'" in page
    assert "Not a valid" in damaged and "<<<<<<< HEAD" in damaged
    assert "QUJD" not in page + damaged


def test_an_image_goes_to_the_model(call):
    Image.new("RGB", (30, 20)).save("a.PNG")
    assert [image.media_type for image in call.run("Read", file_path="a.PNG").images] == ["image/png"]


def test_slow_work_is_given_up(call, project, monkeypatch):
    monkeypatch.setattr(disk, "SECONDS", 0)
    (project / "a").write_text("a")
    with pytest.raises(ToolError, match="Gave up"):
        call("Read", file_path="a")


def test_stop_ends_the_work_on_the_thread(monkeypatch):
    monkeypatch.setattr(disk, "SECONDS", 1000)
    began, ended = threading.Event(), threading.Event()

    def work(deadline):
        began.set()
        try:
            while not ended.wait(0.01):
                deadline.left()
        finally:
            ended.set()

    async def stop():
        task = asyncio.create_task(disk.off_loop("a", work))
        await asyncio.to_thread(began.wait)
        task.cancel()
        stopped = await asyncio.to_thread(ended.wait, 60)
        ended.set()
        return stopped

    assert asyncio.run(stop())
