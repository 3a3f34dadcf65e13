# ruff: noqa: RUF001
"""Chinese prompts, names and paths, end to end, in a project and a home whose own names are Chinese."""

import json
import re
import shutil
import subprocess

import pytest
from matplotlib.font_manager import fontManager

from codeagent_jupyter.context.estimate import estimate
from tests.support.kernel import Kernel, kernel_environ
from tests.support.model_server import ModelServer, Raw, call, calls, delta, says
from tests.support.terminal import COMMAND, Terminal

SALES = "地区,销售额\n华东,123456789\n华南,45678\n华北,9021\n"
NAMES = [surname + given for surname in "赵钱孙李" for given in ("志远", "雅琴", "建军", "晓燕", "海涛")]
TOTAL = "销售['销售额'].sum()"


class Notebook:
    def __init__(self, page, model, folder, home):
        self.page, self.model, self.folder, self.home = page, model, folder, home

    def run(self, code):
        cell = self.page.run(code)
        assert cell.status == "ok", (cell.errors, shown(cell))
        return cell

    def ask(self, prompt, *replies, flags="--mode bypass"):
        self.model.script(*replies)
        return self.run(f"%%agent {flags}\n{prompt}")

    def results(self, *made):
        """What the model is told of these calls, in a turn of their own."""
        self.ask("请处理。", *made, says("完成。"))
        return self.model.tool_results()[-len(made) :]

    @property
    def sent(self):
        return json.dumps(self.model.requests[-1], ensure_ascii=False)


def shown(cell, form="text/plain"):
    return "\n".join([cell.printed, *(data.get(form, "") for data in cell.displays)])


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding=encoding)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    root = tmp_path_factory.mktemp("chinese")
    folder, home = root / "年度 分析", root / "用户" / "配置"
    (folder / ".codeagent").mkdir(parents=True)
    home.mkdir(parents=True)
    with ModelServer() as model, Kernel(folder, kernel_environ(home, model)) as kernel:
        notebook = Notebook(kernel.connect(widgets=True), model, folder, home)
        notebook.run("%load_ext codeagent_jupyter\nimport pandas as pd")
        yield notebook


@pytest.fixture
def notebook(opened):
    opened.model.replies.clear()
    opened.model.requests.clear()
    (opened.home / "settings.json").unlink(missing_ok=True)
    shutil.rmtree(opened.folder / "数据", ignore_errors=True)
    write(opened.folder / "数据/销售.csv", SALES)
    opened.run("%agent new\n销售 = pd.read_csv('数据/销售.csv')")
    return opened


def configure(notebook, **settings):
    write(notebook.home / "settings.json", json.dumps(settings, ensure_ascii=False))


@pytest.mark.parametrize(
    ("prompt", "attached"),
    [
        ("请看@销售里哪个地区最高", ["销售"]),
        ("哪个地区最高？见@销售。", ["销售"]),
        ("（@销售），「@销售」", ["销售"]),
        ("读取@数据/销售.csv并求和", ["数据/销售.csv"]),
        ("比较@销售、@数据/销售.csv：一样吗？", ["销售", "数据/销售.csv"]),
        ("比较@销售和@数据/销售.csv", ["销售", "数据/销售.csv"]),
        ("请看@销售\u3000然后总结", ["销售"]),
        ("请看@“数据/销售.csv”的内容", ["数据/销售.csv"]),
        ("请看@库存。", []),
    ],
)
def test_a_mention_needs_no_spaces_around_it(notebook, prompt, attached):
    notebook.ask(prompt, says("好的。"))
    message = notebook.model.requests[-1]["messages"][-1]["content"]
    assert message.endswith(prompt)
    assert re.findall(r"^@(.+):$", message, re.MULTILINE) == attached
    assert ("华东" in message) == bool(attached)


def test_a_turn_is_approved_bound_to_a_name_and_saved(notebook):
    code = "合计 = 销售.groupby('地区').sum()\nprint('已汇总')\n合计"
    notebook.model.script(calls("RunPython", code=code), says("**华东**最高。"))
    cell = notebook.page.start("%%agent --out 结果\n哪个地区最高？")
    cell.click("allow")
    assert cell.finish().status == "ok"
    assert cell.events("tool_preview")[0]["arguments"] == {"code": code}
    assert notebook.page.value("结果.text, 合计.index.name") == "('**华东**最高。', '地区')"
    assert re.search("已汇总.*华南", notebook.model.tool_results()[0], re.DOTALL)
    assert "<strong>华东</strong>最高。" in shown(cell, "text/html")
    for form in ("text/plain", "text/html"):
        assert (
            "已汇总" in shown(cell, form) and "华南" in shown(cell, form) and "\\u" not in shown(cell, form)
        )
    notebook.run("%agent undo")
    assert notebook.page.value("'合计' in globals()") == "False"


def test_the_data_tools(notebook):
    described, mistake = notebook.results(
        calls("DescribeData", name="销售"), calls("RunPython", code="销售['销售']")
    )
    assert "- 地区 (" in described and "- 销售额 (int64)" in described
    assert "KeyError" in mistake and "销售额" in mistake


def test_a_plot_has_no_missing_characters(notebook):
    if not any("Noto Sans CJK" in font.name for font in fontManager.ttflist):
        pytest.skip("This machine has no Chinese font.")
    [result] = notebook.results(calls("RunPython", code="销售.plot.bar(x='地区', title='各地区销售额')"))
    assert result == "[Plot shown to the user: 各地区销售额]"


def test_the_file_and_shell_tools(notebook):
    *_, read, listed, found, printed = notebook.results(
        calls("Write", file_path="数据/报告/第一季度.md", content="# 总结\n华东增长。\n"),
        calls("Edit", file_path="数据/报告/第一季度.md", old_string="增长", new_string="下降"),
        calls("Read", file_path="数据/报告/第一季度.md"),
        calls("Glob", pattern="数据/**/第?季度.md"),
        calls("Grep", pattern=r"华[东西]\w+。", path="数据"),
        calls("Bash", command='cat 数据/报告/*.md && basename "$PWD"'),
    )
    assert (notebook.folder / "数据/报告/第一季度.md").read_bytes() == "# 总结\n华东下降。\n".encode()
    assert "华东下降。" in read
    assert listed.strip() == "数据/报告/第一季度.md\t25 B"
    assert "第一季度.md" in found and "华东下降。" in found and "销售.csv" not in found
    assert "华东下降。\n年度 分析" in printed


def test_rules_bind_chinese_paths_commands_and_variables(notebook):
    write(notebook.folder / "数据/机密/工资.csv", "姓名,工资\n赵志远,18500\n")
    rules = {"allow": ["Bash(echo 你好)"], "deny": ["Read(数据/机密/**)", "DescribeData(销*)"]}
    configure(notebook, permissions=rules)
    made = [
        calls("Read", file_path="数据/机密/工资.csv"),
        calls("Bash", command="echo 你好 && cat 数据/机密/工资.csv"),
        calls("DescribeData", name="销售"),
        calls("Grep", pattern="工资"),
        calls("Bash", command="echo 你好"),
        calls("Bash", command="echo 再见"),
    ]
    notebook.ask("看看@数据/机密/工资.csv。", *made, says("完成。"), flags="--mode dont_ask")
    denied = [result.startswith("Denied") for result in notebook.model.tool_results()]
    assert denied == [True, True, True, False, False, True]
    assert "Read(数据/机密/**)" in notebook.sent and "赵志远" not in notebook.sent


def test_a_skill_and_the_projects_instructions(notebook):
    skill = "---\nname: 月报\ndescription: 写销售月报\n---\n为$ARGUMENTS写月报。\n"
    write(notebook.home / "skills/月报/SKILL.md", skill)
    write(notebook.folder / "AGENTS.md", "金额一律以万元计。")
    notebook.ask("/月报 华东", says("好的。"))
    assert "为华东写月报。" in notebook.sent and "金额一律以万元计。" in notebook.sent


@pytest.mark.parametrize(
    ("answer", "marked"),
    [
        ("华南为45678元，华北为9,021元。", []),
        ("华南约4.57万元，华东约1.23亿元。", []),
        ("华东约12,346万元，华北约9千元。", []),
        ("华南为45679元，华东约1.33亿元，华北约9022万元。", ["45679", "1.33亿", "9022万"]),
        ("华北的变化为-9021元。", ["9021"]),
        ("1、华东最高。\n2、见表4和图6，以及第7行。\n（1）华南其次；（2）华北最低。", []),
    ],
    ids=["plain", "scaled", "grouped", "wrong", "negative", "numbering"],
)
def test_citations_check_numbers_as_chinese_writes_them(notebook, answer, marked):
    configure(notebook, citations=True)

    def cited(request):
        marker = re.search(r"\[cite:\w+\]", request["messages"][-1]["content"])[0]
        return says(answer + marker)

    look = calls("RunPython", code="print(*销售['销售额'])")
    notebook.ask("各地区如何？", look, cited, flags="--mode bypass --out 结果")
    text = notebook.run("print(结果.text)").printed
    assert re.findall(r"([\d.,]+[万亿千]?)元? ?⟦not computed⟧", text) == marked
    assert text.count("⟦not computed⟧") == len(marked) and "⟦1⟧" in text


def test_a_session_is_stored_readably_and_resumed(notebook):
    notebook.ask("请记住：旺季是十月。", says("记住了。"))
    [stored] = [path for path in notebook.home.rglob("*.jsonl") if "旺季是十月".encode() in path.read_bytes()]
    notebook.run("%agent new")
    assert "请记住：旺季是十月。" in shown(notebook.run("%agent sessions"))
    notebook.run(f"%agent resume {stored.stem}")
    notebook.ask("旺季是几月？", says("十月。"))
    assert "旺季是十月" in notebook.sent and "记住了。" in notebook.sent


def test_a_recording_is_readable_and_replays(notebook):
    notebook.run("%agent record 数据/录制.yaml")
    notebook.ask(
        "@销售的总额是多少？", calls("RunPython", code=f"print('总额', {TOTAL})"), says("约1.24亿元。")
    )
    notebook.run("%agent record off\n%agent new\n%agent replay 数据/录制.yaml")
    try:
        cell = notebook.ask("@销售的总额是多少？")
    finally:
        notebook.run("%agent replay off")
    assert "约1.24亿元。" in shown(cell) and len(notebook.model.requests) == 2
    recording = (notebook.folder / "数据/录制.yaml").read_text(encoding="utf-8")
    assert "的总额是多少？" in recording and "总额 123511488" in recording and "\\u" not in recording


def test_characters_that_are_split_between_chunks_arrive_whole(notebook):
    def byte_by_byte(chunk):
        """As chunks of HTTP, which reach the client apart however the network joins them."""
        raw = (
            chunk
            if isinstance(chunk, bytes)
            else f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()
        )
        return b"".join(b"1\r\n%c\r\n" % byte for byte in raw)

    def split(steps):
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        return Raw(200, b"".join(map(byte_by_byte, steps)) + b"0\r\n\r\n", headers)

    function = {
        "name": "Bash",
        "arguments": "{\"command\": \"printf '\\\\345\\\\220'; sleep 0.1; printf '\\\\211祥'\"}",
    }
    run = says(delta(tool_calls=[{"index": 0, "id": "split", "function": function}]), finish="tool_calls")
    cell = notebook.ask("你好", split(run), split(says("𠮷祥", "如意。")))
    assert "吉祥" in notebook.model.tool_results()[0]
    assert "𠮷祥如意。" in shown(cell)


def test_a_gbk_file_gets_a_message_that_names_the_cause(notebook):
    write(notebook.folder / "数据/旧表.csv", SALES, "gbk")
    read, found, loaded = notebook.results(
        calls("Read", file_path="数据/旧表.csv"),
        calls("Grep", pattern="华东", path="数据/旧表.csv"),
        calls("RunPython", code="pd.read_csv('数据/旧表.csv')"),
    )
    assert "旧表.csv is not UTF-8" in read
    assert "UTF-8" in found
    assert "UnicodeDecodeError" in loaded
    write(notebook.home / "settings.json", '{"permissions": {"deny": ["Read(机密/**)"]}}', "gbk")
    cell = notebook.page.run("%%agent\n你好")
    assert cell.status == "error" and re.search(r"配置.settings\.json.*UTF-8", f"{cell.errors} {shown(cell)}")


def test_the_shield_protects_chinese_names(notebook):
    rows = {"姓名": NAMES, "部门": ["研发部", "市场部"] * 10, "工资": [8000 + 371 * n for n in range(20)]}
    notebook.run(f"员工 = pd.DataFrame({rows})")
    assert "姓名" in shown(notebook.run("%agent protect 员工 --identifier 姓名 --measure 工资"))
    try:
        made = (
            calls("RunPython", code="员工.head()"),
            calls("Aggregate", name="员工", column="工资", by=["部门"]),
        )
        notebook.ask(
            "@员工里赵志远所在的部门工资如何？",
            *made,
            says("最高的是李海涛。"),
            flags="--mode bypass --out 结果",
        )
        assert [name for name in NAMES if name in notebook.sent] == []
        assert re.search(r"研发部.*11,?339", notebook.model.tool_results()[-1])
        assert "李海涛" not in notebook.page.value("结果.text")
    finally:
        off = notebook.page.start("%agent protect --off")
        off.click("off")
        assert "Shield is off" in shown(off.finish())


def test_the_estimate_gives_each_character_a_token_or_two():
    text = "华东地区第一季度的销售额比去年同期增长了，其中线上渠道贡献最大。" * 20
    assert len(text) <= estimate(text) <= 2 * len(text)


def codeagent(notebook, *arguments, stdin):
    environ = kernel_environ(notebook.home, notebook.model)
    return subprocess.run(
        [*COMMAND, *arguments], cwd=notebook.folder, env=environ, input=stdin, capture_output=True
    )


def test_one_prompt_from_the_shell(notebook):
    notebook.model.script(calls("Bash", command="echo 你好"), says("华东最高。"))
    arguments = ["-p", "@数据/销售.csv里谁最高？", "--allow", "Bash(echo 你好)", "--json"]
    done = codeagent(notebook, *arguments, stdin="备注：含税".encode())
    assert done.returncode == 0, done.stderr
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert "".join(event["text"] for event in events if event["type"] == "text") == "华东最高。"
    assert "华南,45678" in notebook.sent and "备注：含税" in notebook.sent
    refused = codeagent(notebook, "-p", "总结", stdin=SALES.encode("gbk"))
    assert refused.returncode == 2 and b"UTF-8" in refused.stderr


def test_a_conversation_in_the_terminal(notebook):
    notebook.model.script(says("华东最高。"))
    with Terminal(environ=kernel_environ(notebook.home, notebook.model), folder=notebook.folder) as terminal:
        terminal.enter("@数据/销售.csv里谁最高？").wait(lambda: "华东最高。" in terminal.raw)
        assert terminal.ready().press("\x04").exit_code() == 0
    assert "里谁最高？" in notebook.sent and "华南,45678" in notebook.sent


def test_a_locale_that_is_not_utf8_changes_no_file_and_no_request(tmp_path, home):
    """As on Chinese Windows, where a file is not UTF-8 unless the code says so."""
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    write(tmp_path / "AGENTS.md", "金额一律以万元计。")
    write(tmp_path / "sales.csv", SALES)
    write(home / "settings.json", '{"permissions": {"allow": ["Edit"], "deny": ["DescribeData(机密)"]}}')
    with ModelServer() as model, Kernel(tmp_path, kernel_environ(home, model) | locale) as kernel:
        notebook = Notebook(kernel.connect(widgets=True), model, tmp_path, home)
        notebook.run("%load_ext codeagent_jupyter\n%agent record turns.yaml")
        assert "utf" not in notebook.page.value("__import__('locale').getpreferredencoding()").lower()
        made = (
            call("Write", file_path="notes.md", content="华东最高"),
            call("Grep", 1, pattern="华北", glob="*.csv"),
        )
        notebook.ask(
            "@sales.csv里谁最高？见@说明。", says(*made, finish="tool_calls"), says("华东。"), flags=""
        )
        notebook.run("%agent new\n%agent resume")
        notebook.ask("然后呢？", says("华南。"))
    assert all(text in notebook.sent for text in ("万元计", "华南,45678", "华东。"))
    assert "华北,9021" in model.tool_results()[1]
    assert (tmp_path / "notes.md").read_bytes() == "华东最高".encode()
    assert "里谁最高？".encode() in (tmp_path / "turns.yaml").read_bytes()


@pytest.mark.skipif(not shutil.which("localedef"), reason="it builds the locale")
def test_what_a_shell_prints_under_a_gbk_locale_is_read_as_gbk(tmp_path, home):
    made = subprocess.run(
        ["localedef", "-c", "-i", "C", "-f", "GBK", tmp_path / "zh_CN.GBK"], capture_output=True
    )
    if not (tmp_path / "zh_CN.GBK/LC_CTYPE").exists():
        pytest.skip(made.stderr.decode())
    write(tmp_path / "old.txt", "华东最高\n", "gbk")
    locale = {"LOCPATH": str(tmp_path), "LC_ALL": "zh_CN.GBK", "PYTHONUTF8": "0"}
    with ModelServer() as model, Kernel(tmp_path, kernel_environ(home, model) | locale) as kernel:
        notebook = Notebook(kernel.connect(widgets=True), model, tmp_path, home)
        notebook.run("%load_ext codeagent_jupyter")
        made = (
            call("Bash", command="echo 华东最高"),
            call("RunPython", 1, code="!cat old.txt"),
            call("RunPython", 2, code="import os; status = os.system('cat old.txt')"),
        )
        notebook.ask("看看", says(*made, finish="tool_calls"), says("好。"), flags="--mode bypass")
    assert [result.split()[0] for result in model.tool_results()] == ["华东最高"] * 3
