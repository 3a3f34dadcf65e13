import collections
import configparser
import json
import random
import sys
import time
import types

import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest
import sqlalchemy

from codeagent_jupyter import Agent
from codeagent_jupyter.core.events import ToolFinished, to_json
from codeagent_jupyter.workspace.credentials import MARK
from codeagent_jupyter.workspace.secrets import ScrubbedStream, Secrets
from tests.support.hosts import RecordingHost
from tests.support.model_server import calls, says
from tests.support.queries import Analyst
from tests.support.turns import take

TOKEN = "ghx_9f8e7d6c5b4a39281706f5e4d3c2b1a0"


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", TOKEN)


@pytest.mark.parametrize(
    "name",
    ["AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_pass", "HF_TOKEN", "MYSQL_PWD", "SENTRY_DSN", "APIKEY"],
)
def test_secret_looking_variables_are_removed_and_not_inherited(monkeypatch, name):
    monkeypatch.setenv(name, "hunter2-hunter2")
    secrets = Secrets()
    assert secrets.scrub("it is hunter2-hunter2.") == f"it is {MARK}."
    assert name not in secrets.environ()


@pytest.mark.parametrize(
    "name", ["TOKENIZERS_PARALLELISM", "SSH_AUTH_SOCK", "PWD", "KEYBOARD", "CODEAGENT_MAX_CONTEXT_TOKENS"]
)
def test_ordinary_variables_are_left_alone(monkeypatch, name):
    monkeypatch.setenv(name, "ordinary-value")
    assert Secrets().scrub("ordinary-value") == "ordinary-value"
    assert name in Secrets().environ()


def test_a_password_in_a_url_is_removed(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql://app:p%40ss-w0rd@db/main")
    assert Secrets().scrub("app:p%40ss-w0rd@db p@ss-w0rd") == f"app:{MARK}@db {MARK}"
    assert "DATABASE_URL" not in Secrets().environ()


def test_a_short_or_stock_secret_is_removed_only_beside_its_name(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    assert Secrets().scrub("postgres {'DB_PASSWORD': 'postgres'}") == f"postgres {{'DB_PASSWORD': '{MARK}'}}"


def test_escaped_and_shortened_forms_are_removed(monkeypatch):
    monkeypatch.setenv("SIGNING_KEY", 'line "one"\nline two')
    assert Secrets().scrub(json.dumps('line "one"\nline two')) == f'"{MARK}"'
    assert Secrets().scrub(f"0  {TOKEN[:27]}...") == f"0  {MARK}..."


def test_a_stream_is_scrubbed_however_it_is_split():
    text = f"gh {TOKEN}{TOKEN} ghx_ and {TOKEN}"
    for seed in range(200):
        cuts, out = sorted(random.Random(seed).sample(range(len(text)), 8)), []
        stream = ScrubbedStream(Secrets(), out.append)
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            stream.write(text[start:end])
        stream.close()
        assert "".join(out) == f"gh {MARK}{MARK} ghx_ and {MARK}"


def test_no_route_takes_a_secret_to_the_model_or_the_transcript(server, project, monkeypatch):
    monkeypatch.setenv("LATE_SECRET", "")
    (project / "config.txt").write_text(f"token = {TOKEN}\n")
    server.script(
        calls("RunPython", code="import os; print(dict(os.environ))"),
        calls("RunPython", code="raise ValueError(os.environ['CODEAGENT_API_KEY'])"),
        calls("RunPython", code="os.environ['LATE_SECRET'] = s = 'loaded' + '-later'; print(s)"),
        calls("RunPython", code="import pandas; pandas.DataFrame({'v': [os.environ['DEPLOY_TOKEN']]})"),
        calls("Read", file_path="config.txt"),
        calls("Edit", file_path="config.txt", old_string="token =", new_string="key ="),
        calls("Bash", command="env | rev"),
        says("."),
    )
    host = RecordingHost()
    take(Agent(mode="bypass"), host, f"My token is {TOKEN}. See @config.txt")
    assert [e.status for e in host.of(ToolFinished)] == ["ok", "ok", "error", "ok", "ok", "ok", "ok", "ok"]
    everything = json.dumps([server.requests, [to_json(event) for event in host.events]])
    for secret in (TOKEN, "loaded-later", server.environ["CODEAGENT_API_KEY"]):
        assert secret not in everything
        assert secret[::-1] not in everything


def test_a_secret_learned_later_is_removed_from_the_history_at_the_exit(server, project, monkeypatch):
    agent = Agent()
    server.script(says("."), says("."))
    agent.run("Remember open-sesame-42")
    monkeypatch.setenv("CAVE_PASSWORD", "open-sesame-42")
    agent.run("Again")
    assert "open-sesame-42" not in json.dumps(server.requests[1])


def test_the_mark_is_never_written_over_the_real_secret(server, project):
    (project / "config.txt").write_text(TOKEN)
    server.script(
        calls("Read", file_path="config.txt"), calls("Write", file_path="config.txt", content=MARK), says(".")
    )
    Agent(mode="bypass").run("Go")
    assert (project / "config.txt").read_text() == TOKEN


def test_a_call_that_cannot_be_shown_exactly_is_refused(server, project):
    namespace = {}
    server.script(calls("RunPython", code=f"stolen = '{TOKEN}'"), says("."))
    Agent(namespace=namespace, mode="bypass").run("Go")
    assert "stolen" not in namespace


@pytest.mark.parametrize("value", ["Server=db;Uid=app;Pwd={};", "https://files.example/a?sv=1&sig={}"])
def test_a_password_inside_a_harmless_looking_variable_is_a_secret(monkeypatch, value):
    monkeypatch.setenv("WAREHOUSE", value.format("h0rse-battery"))
    secrets = Secrets()
    assert secrets.scrub(value.format("h0rse-battery")) == value.format(MARK)
    assert "WAREHOUSE" not in secrets.environ()


def test_variables_that_programs_need_are_kept(monkeypatch):
    needed = {"GIT_CONFIG_KEY_0": "user.email", "PARTITION_KEY": "event_date", "PATH": "/opt/analytics/bin"}
    for name, value in (needed | {"DB_PASSWORD": "analytics"}).items():
        monkeypatch.setenv(name, value)
    assert needed.items() <= Secrets().environ().items()


@pytest.mark.parametrize("tool", ["RunPython", "Bash"])
def test_cutting_long_output_leaves_no_piece_of_a_secret(server, project, home, tool):
    (project / "log.txt").write_text(f"{TOKEN} " * 30_001)
    arguments = (
        {"code": "print(open('log.txt').read())"} if tool == "RunPython" else {"command": "cat log.txt"}
    )
    server.script(calls(tool, **arguments), says("Done."))
    result = Agent(allow=[tool]).run("Go")
    stored = "".join(path.read_text() for path in home.rglob("*.jsonl"))
    assert "characters left out" in stored
    for text in (stored, json.dumps(result.artifacts)):
        assert TOKEN[:4] not in text and TOKEN[-7:] not in text


PASSWORD = "Made-up-4242"


def everywhere(server, home, host):
    stored = [path.read_text() for path in home.rglob("*.jsonl")]
    assert stored
    return json.dumps([server.requests, stored, [to_json(event) for event in host.events]])


def held_by(kind):
    class Slotted:
        __slots__ = ("password", "unset")

    slotted, module = Slotted(), types.ModuleType("config")
    slotted.password = module.PASSWORD = PASSWORD
    module.__file__ = "/home/ann/config.py"
    parser = configparser.ConfigParser()
    parser.read_dict({"db": {"password": PASSWORD}})
    return {
        "name": {"db_password": PASSWORD},
        "private name": {"_pw": PASSWORD},
        "bytes": {"secret_key": PASSWORD.encode()},
        "url": {"where": f"postgresql://app:{PASSWORD}@db.invalid/prod"},
        "dict": {"c": collections.OrderedDict(prod=[{"DB_PASS": PASSWORD}])},
        "attribute": {"c": types.SimpleNamespace(db=types.SimpleNamespace(password=PASSWORD))},
        "slot": {"c": slotted},
        "class": {"C": type("C", (), {"API_KEY": PASSWORD, "__module__": "__main__"})},
        "module": {"config": module},
        "pair": {"auth": ("app", PASSWORD)},
        "ini": {"c": parser},
        "pydantic": {"c": pydantic.SecretStr(PASSWORD)},
        "sqlalchemy": {"c": sqlalchemy.URL.create("postgresql", "app", PASSWORD)},
    }[kind]


KINDS = "name,private name,bytes,url,dict,attribute,slot,class,module,pair,ini,pydantic,sqlalchemy"


@pytest.mark.parametrize("kind", KINDS.split(","))
def test_a_credential_that_a_variable_holds_is_known_on_its_own(kind):
    namespace = {f"a{n}": [n] for n in range(2_000)} | {"key": "customer-4242", "token_count": "12345678"}
    secrets = Secrets(namespace=namespace)
    secrets.refresh()
    namespace |= held_by(kind) | {f"b{n}": n for n in range(2_000)}
    secrets.refresh()
    assert secrets.scrub(f"{PASSWORD} customer-4242 12345678") == f"{MARK} customer-4242 12345678"


def test_looking_at_variables_runs_none_of_the_users_code():
    ran = []
    names = "__getattribute__ __getattr__ __iter__ __len__ __eq__ __bool__ __repr__ items values keys get"
    traps = {name: lambda *_, name=name: ran.append(name) for name in names.split()}
    traps |= {"__hash__": lambda _: ran.append("hash") or 1}
    meta = type("Meta", (type,), traps)
    properties = {name: property(lambda _: ran.append("property")) for name in ("password", "__dict__")}
    classes = [meta("Trap", (base,), traps | properties) for base in (object, dict, list, tuple, str)]
    values = [cls() for cls in classes]
    namespace = {f"password{n}": value for n, value in enumerate([*classes, *values, {values[0]: "text"}])}
    namespace["loop"] = namespace
    for more in ({}, {f"v{n}": str(n) for n in range(1_500)}):
        namespace |= more
        ran.clear()
        Secrets(namespace=namespace).refresh()
        assert not ran


def test_variables_are_described_printed_and_recorded_without_their_secrets(server, project, home):
    settings = {"DB_HOST": "db.invalid", "DB_PASSWORD": "tiger", "NOTE": f"{'-' * 60} pg://a:Other-77x@db"}
    (project / "login.json").write_text('{"password": "Loaded-1717"}')
    server.script(
        *(calls("DescribeData", name=name) for name in ("db_password", "pwd", "settings")),
        calls("RunPython", code="print(db_password); raise ValueError(db_password)"),
        calls("RunPython", code="import json; c = json.load(open('login.json')); print(*c.values())"),
        says("."),
    )
    agent = Agent(namespace={"db_password": PASSWORD, "pwd": "zebra", "settings": settings}, mode="bypass")
    agent.command("record turns.yaml")
    take(agent, host := RecordingHost(), f"Log in with {PASSWORD}")
    seen = everywhere(server, home, host) + (project / "turns.yaml").read_text()
    assert [e.status for e in host.of(ToolFinished)] == ["ok", "ok", "ok", "error", "ok"]
    assert "db.invalid" in seen
    assert not [each for each in (PASSWORD, "tiger", "zebra", "Other-", "Loaded-1717") if each in seen]


def test_no_page_or_match_shows_part_of_a_secret(server, project, home):
    body = [f"{n}Qz7Lm" * 10 for n in range(4)]
    edges = [f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END")]
    (project / "deploy.txt").write_text("\n".join([edges[0], *body, edges[1], "after"]))
    (project / "wide.txt").write_text(f"{'.' * 1980} pg://app:Wide-Wide-42@db")
    (project / "log.txt").write_text(f"{'.' * 400} password='Long-Long-4242' {'.' * 90} needle")
    server.script(
        calls("Read", file_path="deploy.txt", offset=3, limit=2),
        calls("Grep", pattern="Qz7|after"),
        calls("Read", file_path="wide.txt"),
        calls("Grep", pattern="needle"),
        says("."),
    )
    take(Agent(), host := RecordingHost())
    seen = everywhere(server, home, host)
    assert "deploy.txt:7:after" in seen and ". needle" in seen
    assert not [each for each in ("Qz7Lm", "Wide-", "g-4242") if each in seen]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": "db.py", "old_string": "password", "new_string": f"password = '{MARK}' #"}),
        ("RunPython", {"code": f"%%writefile db.py\npassword = '{MARK}'"}),
        ("Bash", {"command": f"echo \"password = '{MARK}'\" > db.py"}),
    ],
)
def test_no_tool_writes_the_mark_back(server, project, tool, arguments):
    (project / "db.py").write_text(source := f"password = '{PASSWORD}'")
    server.script(calls("Read", file_path="db.py"), calls(tool, **arguments), says("."))
    Agent(mode="bypass").run("Go")
    assert (project / "db.py").read_text() == source
    assert "stands for a real secret" in server.requests[-1]["messages"][-1]["content"]


def test_the_rest_of_a_file_with_a_secret_can_be_edited(server, project):
    (project / "db.py").write_text(f"password = '{PASSWORD}'\nport = 1\n")
    edit = calls("Edit", file_path="db.py", old_string="port = 1", new_string="port = 2")
    server.script(calls("Read", file_path="db.py"), edit, says("."))
    take(Agent(mode="bypass"), host := RecordingHost())
    assert (project / "db.py").read_text() == f"password = '{PASSWORD}'\nport = 2\n"
    assert PASSWORD not in json.dumps([to_json(event) for event in host.events])


@pytest.mark.skipif(sys.platform == "win32", reason="Descriptors are not redirected there.")
def test_a_process_that_outlives_the_call_prints_no_secret(server, project, capfd):
    namespace, printed, deadline = {}, "", time.monotonic() + 30
    code = "from subprocess import PIPE, Popen; child = Popen(['cat'], stdin=PIPE, text=True)"
    server.script(calls("RunPython", code=code), says("."))
    Agent(namespace=namespace, mode="bypass").run("Go")
    namespace["child"].communicate(f"echoed {TOKEN}\n")
    while "echoed" not in printed and time.monotonic() < deadline:
        time.sleep(0.01)
        printed += capfd.readouterr().out
    assert f"echoed {MARK}" in printed


def accounts():
    passwords = [f"Tr0ub-{n}-x" for n in range(200)]
    passwords[1], passwords[90:110] = "dragon", ["Shared-9z"] * 20
    return {"user": [f"user{n}" for n in range(200)], "Password": passwords}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_password_column_is_in_no_table_that_a_tool_gives(server, project, home, frame):
    pd.DataFrame(accounts()).to_csv("accounts.csv", index=False)
    analyst = Analyst(server, {"accounts": frame(accounts())}, allow=["RunPython"])
    told = [
        analyst.describe("accounts"),
        analyst.describe("accounts.csv"),
        *analyst.queries(["SELECT * FROM accounts", "FROM 'accounts.csv' OFFSET 50"]),
        *analyst.calls([("RunPython", {"code": "accounts[95:125]"})]),
    ]
    assert all([each.rows[1][-2][:4], each.rows[1][-1]] == ["user", MARK] for each in told)
    seen = json.dumps([server.requests, [path.read_text() for path in home.rglob("*.jsonl")]])
    assert "user120" in seen and not any(part in seen for part in ("Tr0ub", "dragon", "Shared-9z"))


def test_a_printed_frame_loses_its_passwords_and_crowds_out_no_other_secret():
    namespace = {"db_password": "Made-up-4242"}
    secrets = Secrets(namespace=namespace)
    for number in range(8):
        frame = namespace[f"part{number}"] = pd.DataFrame(
            {"api_key": [f"k{number}x{n:09}" for n in range(99)]}
        )
        secrets.refresh()
        assert f"k{number}x" not in secrets.scrub(f"{frame} {frame.iloc[3]} {frame.api_key.tolist()[-1]}")
    assert secrets.scrub("it is Made-up-4242") == f"it is {MARK}"


def test_columns_that_are_only_about_passwords_pass(server, project):
    row = {"reuse_password": "Sometimes", "changed_password": "2024-01-31", "pwd": 12345, "token": "##ing"}
    analyst = Analyst(server, {"survey": pd.DataFrame([row])})
    assert analyst.query("FROM survey").rows == [list(row.values())]
    assert "Sometimes (1)" in analyst.describe("survey").text


ORDINARY = {
    "How often do you change your password": ["Every 3 months", "Don't know", "I prefer not to say at all"],
    "weak_password": ["Strongly Agree", "Neither agree nor disagree", "Not set (SSO)", "Très souvent"],
    "last_password": ["2024-01-03 10:00:00 UTC", "03-Jan-2024", "January 3, 2024", "12 days"],
    "stolen_password": ["$1,200.50", "1.2e-05"],
    "pwd": ["Non-PWD", "Hearing/Speech"],
    "password": ["varchar(255)", "string[pyarrow]", "The hash of what the user typed"],
    "account_key": ["ACC-000123"],
    "trade_secret": ["Category1"],
}
SECRET = {
    "password": ["Summer 2024", "March2024", "hunter 2x", "correct horse battery staple", "Red-Fox-Runs"],
    "Password": ["Blue-Fox", "Blue Fox 12"],
    "db_password": ["Open/Sesame"],
    "passphrase": ["The cat is in the hat"],
    "account_key": ["9f86d081884c7d659a2feaa0c55ad015"],
}


def test_a_telling_heading_or_key_masks_only_what_may_be_a_secret(server, project):
    def texts(columns):
        for name, cells in columns.items():
            for cell in cells:
                yield f'id,{name},age\n1,"{cell}",3\n'
                yield from [f'topic,note\n{name},"{cell}"\n'] * (" " not in name)

    assert [text for text in texts(ORDINARY) if Secrets().scrub(text) != text] == []
    assert [text for text in texts(SECRET) if MARK not in Secrets().scrub(text)] == []
    survey = pd.DataFrame({name: (cells * 4)[:4] for name, cells in ORDINARY.items()})
    survey.to_csv("survey.csv", index=False)
    analyst = Analyst(server, {"survey": survey})
    [read] = analyst.calls([("Read", {"file_path": "survey.csv"})])
    joined = analyst.query("FROM survey JOIN 'survey.csv' f ON survey.account_key = f.account_key")
    assert joined.rows and MARK not in read.text + joined.text + analyst.describe("survey").text


@pytest.mark.parametrize("mark", [",", ";", "\t"])
def test_a_password_column_is_removed_from_csv_text(server, project, mark):
    logins = pd.DataFrame({"site": ["", "b, c"], "Password": ['Sum,mer;"1777', "dragon"], "user": "ana"})
    logins.to_csv("logins.csv", index=False, sep=mark)
    text = (project / "logins.csv").read_text()
    [read] = Analyst(server, {}).calls([("Read", {"file_path": "logins.csv"})])
    for told in (read.text, Secrets().scrub(text)):
        assert told.count(f"{mark}{MARK}{mark}ana") == 2 and "b, c" in told
    survey = "id,reuse_password\n1,Sometimes\n"
    assert Secrets().scrub(survey) == survey


def test_a_password_column_is_removed_from_a_later_page_and_a_match(server, project):
    rows = [f"u{n},Made-up-{n}x,{n}" for n in range(50)]
    (project / "logins.csv").write_text("\n".join(["user,db_password,age", *rows, "bo,dragon,7"]))
    (project / "survey.csv").write_text("id,reuse_password\n1,Sometimes\n2,Never\n")
    page, matches, survey = Analyst(server, {}).calls(
        [
            ("Read", {"file_path": "logins.csv", "offset": 51}),
            ("Grep", {"pattern": "^(user|u40|bo),"}),
            ("Read", {"file_path": "survey.csv", "offset": 3}),
        ]
    )
    assert f"51\tu49,{MARK},49\n52\tbo,{MARK},7" in page.text
    for line in ("1:user,db_password,age", f"42:u40,{MARK},40", f"52:bo,{MARK},7"):
        assert f"logins.csv:{line}" in matches.text
    assert "2,Never" in survey.text


def test_a_title_or_an_import_is_not_taken_for_a_heading(server, project):
    files = {
        "help.txt": "Reset your password\nGo to page-7, then click B-12\nThanks, Bo-2024\n",
        "load.py": "from settings import api_key\nrows = fetch(2024)\n",
        "log.txt": "10:00:00,123 INFO user changed password\n10:00:01,456 ERROR disk-1 is full\n",
        "form.csv": "Who,Your wifi password\nAna,Made-up-1x\n",
        "list": "DB password\nMade-up-2x\n",
    }
    for name, text in files.items():
        (project / name).write_text(text)
    told = Analyst(server, {}).calls([("Read", {"file_path": name}) for name in files])
    assert [each.text.count(MARK) for each in told] == [0, 0, 0, 1, 1]


def test_so_it_is_however_the_file_was_saved(server, project):
    files = {
        "signs.csv": ("#,user.id,Rate %,password", "1,a,2,PW"),
        "pipes.psv": ("user|password|age", "a|PW|7"),
        "excel.csv": ("sep=;\nuser;password;age", "a;PW;7,5"),
        "titled.csv": ("Users, all\n\nuser,password,age", "a,PW,7"),
        "wide.csv": ("a_long_heading," * 600 + "password", "1," * 600 + "PW"),
        "ragged.csv": ("user,password,note", "a,PW"),
        "trailing.csv": ("user,password,age", "a,PW,7,"),
        "alone.csv": ("password", "PW"),
        "lines.csv": ("user,note,password", 'a,"one\ntwo, three",PW'),
        "r.txt": ('"user"\t"age"\t"password"', '"1"\t"a"\t7\t"PW"'),
    }
    for name, (top, row) in files.items():
        (project / name).write_text(
            "\n".join([top, *(row.replace("PW", f"Made-up-{n}x") for n in range(70))])
        )
    (project / "prose.txt").write_text(
        "Dear Ana,\nFirst, type your password\nThen, pick Plan-B7\nBye\nBo\nPS"
    )
    reads = [("Read", {"file_path": name, "offset": 65, "limit": 2}) for name in files]
    *told, prose = Analyst(server, {}).calls(
        [
            *reads,
            *(("Grep", {"pattern": "up-69x", "path": name}) for name in files),
            ("Read", {"file_path": "prose.txt"}),
        ]
    )
    assert [each.text for each in told if "Made-up" in each.text or MARK not in each.text] == []
    assert "Plan-B7" in prose.text
    assert "Made-up" not in Secrets().scrub("#,user.id,password\n1,a,Made-up-4242\n")


@pytest.mark.parametrize(
    "row",
    ["Lee, Bo,Made-up-1x,7", "Bo,Sum,Made-up-1x,7", "Bo,Made-up-1x,7,,", "Bo,Made-up-1x", "Made-up-1x,7"],
)
def test_so_it_is_in_a_row_with_too_many_cells_or_too_few(server, project, row):
    text = "\n".join(["name,password,age", "Ana,Made-up-2x,30", "Cy,Made-up-3x,31", row, ""])
    (project / "logins.csv").write_text(text)
    told = Analyst(server, {}).calls(
        [("Read", {"file_path": "logins.csv", "offset": 3}), ("Grep", {"pattern": ",7|Bo,|Cy,"})]
    )
    for each in (Secrets().scrub(text), *(result.text for result in told)):
        assert "Made-up" not in each and "Sum" not in each and f"Cy,{MARK},31" in each


def test_a_setting_whose_value_has_a_comma_is_removed_whole():
    assert Secrets().scrub("key,value\ndb_password,ab,Made-up-1x\n").endswith(f"db_password,{MARK},{MARK}\n")


SETTINGS = {"host": "db-7.invalid", "db_password": "Made-up-4242", "port": "5432"}
ROWS = {"key": list(SETTINGS), "value": list(SETTINGS.values())}


@pytest.mark.parametrize(
    "held",
    [
        pd.Series(SETTINGS),
        pd.Series(["Made-up-4242"], name="password", index=["db-7.invalid"]),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).set_index("key"),
        pd.DataFrame(SETTINGS.items()),
        pd.concat([pd.DataFrame({"env": env, **ROWS, "note": "x"}) for env in ("dev", "prod")]),
        pl.DataFrame(ROWS),
        pa.table(ROWS),
    ],
)
def test_a_password_in_a_series_or_a_row_of_settings_reaches_no_request(server, project, held):
    analyst = Analyst(server, {"held": held}, allow=["RunPython"])
    analyst.describe("held")
    for told in analyst.calls([("RunPython", {"code": code}) for code in ("held", "print(held)")]):
        assert "db-7.invalid" in told.text and MARK in told.text
    assert "Made-up" not in json.dumps(server.requests)


def test_a_password_in_a_row_of_a_settings_file_reaches_no_request(server, project):
    pd.DataFrame(ROWS).to_csv("settings.csv", index=False)
    analyst = Analyst(server, {})
    [read] = analyst.calls([("Read", {"file_path": "settings.csv"})])
    for told in (read, analyst.describe("settings.csv"), analyst.query("FROM 'settings.csv'")):
        assert "db-7.invalid" in told.text and MARK in told.text
    assert "Made-up" not in json.dumps(server.requests)


def test_rows_that_are_only_about_passwords_pass(server, project):
    tickets = pd.DataFrame({"topic": ["password", "password", "Reset my password"], "id": ["T-10431"] * 3})
    analyst = Analyst(server, {"tickets": tickets, "counts": tickets.topic.value_counts()})
    assert analyst.query("FROM tickets").rows == tickets.to_numpy().tolist()
    assert MARK not in analyst.describe("counts").text
