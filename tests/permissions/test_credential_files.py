import json

import pytest

from codeagent_jupyter import Agent
from tests.support.model_server import calls, says

GUARDED = [
    *(".env-prod", ".env_local", ".env2", ".env~", ".env.bak", ".env.txt", ".env copy", ".envrc.local"),
    *("prod.env.old", "prod.env~", "prod-Copy1.env", "api.env.production", "env.production"),
    *(".env.swp", ".secrets.toml.swo", "#.env#", ".#.env", ".~secrets.toml", ".pgpass.un~", ".netrc.~2~"),
    *(
        f".ipynb_checkpoints/{name}"
        for name in (".env-checkpoint", "prod-checkpoint.env", ".pgpass-checkpoint")
    ),
    ".streamlit/.ipynb_checkpoints/secrets-Copy1-checkpoint.toml",
    *("kaggle (1).json", "Copy of credentials.json", "secrets - Copy (2).toml", "secrets - 副本.toml"),
    *(
        "secrets_old.yaml",
        "secrets.toml.2024-05-01",
        "tls.key.orig",
        "terraform.tfstate.backup",
        ".pgpass.bak",
    ),
    *("db_credentials.json", "openai_api_key.txt", "token.json", "ann_accessKeys.csv", "pgpass.conf"),
    *(".git/config", ".git/config.bak", ".git/modules/lib/config", ".dbt/profiles.yml"),
]
ORDINARY = [
    *(".env.example", ".env-sample", "environment.yml", "env.py", "env.txt", ".envoy.yaml", "secrets.py"),
    *("tokenizer.json", "tokens.txt", "keys (1).csv", "passwords.csv", "id_rsa.pub", "config", "config.bak"),
    *(".ipynb_checkpoints/sales-checkpoint.ipynb", ".git/HEAD", "secretary.txt", "notes~"),
]


@pytest.mark.parametrize("path", GUARDED)
def test_a_credential_file_asks_under_any_name_that_it_is_given(judge, project, path):
    (project / path).parent.mkdir(parents=True, exist_ok=True)
    (project / path).touch()
    gate = judge(allow=["Read", "Bash(cat *)"])
    assert gate("Read", path).decision == gate("Bash", f"cat '{path}'").decision == "ask"


@pytest.mark.parametrize("path", ORDINARY)
def test_a_file_with_a_like_name_is_read(judge, path):
    assert judge()("Read", path).decision == "allow"


def test_no_search_opens_one(server, project):
    for path in [*GUARDED, "notes.txt"]:
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_text(f"found in {'a note' if path == 'notes.txt' else 'a guarded file'}\n")
    places = [{}, {"glob": ".env*"}, {"path": ".ipynb_checkpoints"}, {"path": ".git"}, {"path": ".env~"}]
    searches = [calls("Grep", pattern="found", include_ignored=True, **place) for place in places]
    server.script(*searches, calls("Read", file_path=".git/config"), says("."))
    Agent().run("Go")
    sent = json.dumps(server.requests[-1])
    assert "found in a note" in sent
    assert "found in a guarded file" not in sent
