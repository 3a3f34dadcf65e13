import json
import random
import re

import pytest

from codeagent_jupyter.workspace import credentials
from codeagent_jupyter.workspace.credentials import MARK
from codeagent_jupyter.workspace.secrets import ScrubbedStream, Secrets

BODY = "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4zAb7cDe0f"
HEX = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
KEY_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" + BODY[:32], BODY[::-1] + "+/" + BODY[:22], "q1Zx9w=="]
BEGIN, END = (f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END"))

# Each secret stands between « and ».
SECRETS = [
    'url = "postgresql://app:«Made-up-4242»@db.invalid/prod"',
    "could not connect to mysql+pymysql://root:«sunshine»@10.0.0.4:3306/shop",
    "redis://:«p%40ss»@cache:6379/0",
    "mongodb+srv://ann@corp.com:«p@ss/w0rd»@cluster.invalid/db",
    "postgresql://app:«Made-up-42»…",
    f"url = https://«{HEX}»@git.invalid/team/repo.git",
    f"https://api.invalid/v1?q=rain&key=«{HEX}»&units=si",
    "https://files.invalid/a?sv=1&sig=«h0rse%2Bbattery%3D»",
    "jdbc:postgresql://db/prod?user=app&password=«sunshine»&ssl=true",
    f"https://hooks.slack.com/services/«T0000/B0000/{BODY[:24]}»",
    "Driver={ODBC Driver 18};Uid=app;Pwd={«Brace;Pass123»};Encrypt=yes",
    "Uid=app;Pwd={«a}}b;c»}",
    'Server=db;Password="«semi;colon»";User Id=app',
    "Server=db;Password=«sunshine»;User Id=app",
    "Password=«sunshine»;User Id=app",
    f"AccountName=lake;AccountKey=«{BODY}+/x==»;EndpointSuffix=core.invalid",
    "host=db user=app password=«sunshine» dbname=prod",
    'connect(user="app", password="«correct horse battery»", port=5432)',
    "db_password = '«tiger»'",
    'dbPassword: str = r"«it\\s-4242»"',
    'password = "«say \\"hi\\" 42»"',
    'password = """«Made-up-4242»"""',
    'password=SecretStr("«Made-up-4242»")',
    'os.environ["PGPASSWORD"] = "«sunshine»"',
    'os.getenv("DB_PASSWORD", "«Made-up-4242»")',
    '.option("password", "«sunshine»")',
    '{"user": "app", "password": "«sunshine»", "port": 5432}',
    "{'client_secret': '«Xy7~made.up-4242»'}",
    "db:\n  password: «sunshine»\n  port: 5432",
    "  smtp_pass: «Made-up!42» # rotate",
    "%%writefile .env\nDB_PASSWORD=«sunshine»\nDEBUG=1",
    "DB_PASSWORD=«x7(Q#m!2,z»",
    "export MYSQL_PWD=«20240131»",
    "%env DB_PASSWORD=«sunshine»",
    "3\tDB_PASS=«sunshine»",
    "[client]\npassword = «hunter2»",
    "mysql --user app --password=«sunshine» shop",
    "login --password «Made-up-4242» --verbose",
    "Connect as app. The password is «Made-up-4242», thanks",
    "pw = '«hunter2»'",
    'f"Uid={user};Pwd={{«Brace;Pass123»}};"',
    "Uid=app;Pwd={«Sunshine»};",
    "machine api.invalid login app password «sunshine»",
    "db.invalid:5432:prod:app:«sunshine»",
    "API_KEY=«supersecretvalue»",
    "curl -s -u app:«sunshine» https://api.invalid",
    "CREATE USER app WITH PASSWORD '«sunshine»';",
    'requests.get(url, auth=("app", "«sunshine»"))',
    "数据库密码\uff1a«Made-up-4242»\uff0c请连接",
    'İİ password="«sunshine»"',
    f'Agent(api_key="«{HEX}»")',
    'Agent(api_key="«made-up-key-4242»")',
    f"aws_secret_access_key = «{BODY[:20]}/{BODY[21:]}»",
    f"FRED_KEY=«{HEX}»",
    f'token = "«{HEX}»"',
    f'key = "«{BODY}»"',
    f"X-Api-Key: «{HEX}»",
    f'headers = {{"Authorization": "Bearer «{BODY}»"}}',
    "Authorization: Basic «YXBwOnN1bnNoaW5l»",
    *(
        f"use «{start}{BODY}» here"
        for start in ("sk-proj-", "sk-ant-api03-", "ghp_", "hf_", "xoxb-", "glpat-")
    ),
    f"«AKIA{'Q7ZX' * 4}», «AIza{BODY[:35]}», «dapi{HEX}»",
    f"«eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}»",
    "\n".join([BEGIN, *(f"«{line}»" for line in KEY_LINES), END]),
    "\\n".join([BEGIN, *(f"«{line}»" for line in KEY_LINES), END]),
    f"{BEGIN}\n«{KEY_LINES[0]}»\n[cut]",
]
ORDINARY = [
    "df.groupby('key').token_count.sum()",
    "key  token_count\n0  a1b2  17",
    "max_tokens=100, pad_token='<|endoftext|>', eos_token=\"</s>\", token=True",
    "{'token': 'Ġinternationalization', 'token_str': '##ing', 'key': 'customer_id_2024'}",
    "password = getpass()\npwd = getpass.getpass('Password: ')",
    'pw = input("Password: "); user = input("User: ")',
    'password = os.environ["DB_PASSWORD"]\napi_key=os.getenv("OPENAI_API_KEY")',
    "connect(user=user, password=db_password, token=hf_token)",
    "connect(\n    password=args.password,\n    passwd=pw,\n    api_key=key2\n)",
    "def login(user: str, password: str, token: str | None = None):",
    "    password: str\n    secret: SecretStr\n    password: The user's password.",
    'f"postgresql://{user}:{password}@{host}/db"; f"Uid={uid};Pwd={pwd};"',
    "postgresql://user:password@localhost/db postgresql://app:***@db postgresql://app:${PW}@db",
    'api_key="YOUR_API_KEY"; password="<password>"; api_key="sk-..."; password=""',
    "DB_PASSWORD=\nAPI_KEY=changeme\nPASSWORD=${DB_PASSWORD}",
    "http://localhost:8888/lab?user=ann@corp.com git@github.com:team/repo.git",
    f"commit {HEX}9f8e7d6c\nkey = '{HEX}'\ncache_key: {HEX}",
    "{'key': '550e8400-e29b-41d4-a716-446655440000', 'row_key': 'A17-2024-000123'}",
    f"next_page_token='{BODY}' https://api.invalid/?pageToken={BODY}",
    "pwd = '/home/ann/work'; low_pass='butterworth'; {'pass': 'fail'}; pass: 0.93",
    "password_column = 'pw_hash'; secret_name='prod/db-2024'; has_password: yes",
    "sorted(rows, key=lambda row: row[0]); secret = 42",
    "pip install scikit-learn sk-learn-is-not-the-package-name; pk_customer_orders_2024_archive",
    "if password == 'x' or token != other: raise ValueError('Wrong password: try again')",
    "token = '0xdAC17F958D2ee523a2206206994597C13D831ec7'; 2001:db8:5432:0:0:8a2e:370:7334",
    "def sign(private_key: Ed25519PrivateKey, api_key: _AzureApiKeyT): print(f'password={password!r}')",
    '<div id="sk-container-id-12" class="sk-toggleable__label-arrow">',
    "{'pw': 'petal_width', 'PW': 'Palau', 'password': 'int64'}; pw = 0.25; pwd = '/content'",
    "password={{ vault_password }} Pwd={{{db_pw}}}; Pwd={cfg['pw']}; The password is incorrect.",
    "password=decode(b'abc') + ['passwd:shell']",
    "password    object\ntoken        int64",
    f'if text.startswith("{BEGIN}"):\n    load(text)',
]


def plain(marked):
    return marked.replace("«", "").replace("»", "")


def removed(marked):
    first, *rest = marked.split("«")
    return first + "".join(MARK + part.partition("»")[2] for part in rest)


@pytest.mark.parametrize("marked", SECRETS)
def test_a_credential_is_removed_whole_and_nothing_else_is(marked):
    secrets = Secrets()
    assert secrets.scrub(plain(marked)) == removed(marked)
    assert secrets.scrub(removed(marked)) == removed(marked)


@pytest.mark.parametrize("marked", SECRETS)
def test_it_is_removed_from_a_calls_arguments_which_stay_json(marked):
    arguments = json.dumps({"code": plain(marked), "n": 1}, ensure_ascii=False)
    assert json.loads(Secrets().scrub(arguments)) == {"code": removed(marked), "n": 1}


@pytest.mark.parametrize("marked", SECRETS)
def test_it_is_removed_from_a_stream_however_that_is_split(marked):
    text, choose = f"first\n{plain(marked)}\nlast", random.Random(marked)
    for size in (1, 4, 30):
        out, position = [], 0
        stream = ScrubbedStream(Secrets(), out.append)
        while position < len(text):
            stream.write(text[position : (position := position + choose.randint(1, size))])
        stream.close()
        assert "".join(out) == f"first\n{removed(marked)}\nlast"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_analysis_passes(text):
    assert Secrets().scrub(text) == text
    assert Secrets().scrub(arguments := json.dumps({"code": text})) == arguments


def test_progress_is_not_held_back():
    out = []
    stream = ScrubbedStream(Secrets(), out.append)
    for piece in ("Loading", "...", "\rTokenizing:  50%|##  | 5/10 [00:01<00:01, 4.9it/s]"):
        stream.write(piece)
        assert out[-1] == piece


def test_what_was_matched_once_is_known_afterwards_unless_it_is_a_word():
    secrets = Secrets()
    secrets.scrub("password='Made-up-4242' db_password='analytics'")
    assert secrets.scrub("Made-up-4242 in analytics") == f"{MARK} in analytics"
    assert secrets.scrub("Made-up-… and ...up-4242") == f"{MARK}… and ...{MARK}"


def test_a_json_value_is_known_by_its_key():
    given = {"password": "sunshine", "key": HEX, "signature": BODY, "api_key": {"type": "string"}}
    assert Secrets().scrub_json(given) == given | {"password": MARK}


def test_no_vendors_key_is_too_short_for_the_quick_look():
    assert re._parser.parse(credentials._VENDOR.pattern).getwidth()[0] == credentials.SHORTEST_KEY
