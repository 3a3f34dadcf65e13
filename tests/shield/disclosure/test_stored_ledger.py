"""What was released is known to every later kernel of the project."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from codeagent_jupyter.shield.disclosure import evidence, identity, stored_ledger
from codeagent_jupyter.shield.disclosure.stored_ledger import zstd
from codeagent_jupyter.shield.kernel import KERNEL
from tests.support.clinic import clinic, planted

ALL = "SELECT sum(sbp) FROM patients"
BUT_ONE = f"{ALL} WHERE diagnosis NOT LIKE 'Erd%'"
SBP = clinic().sbp
TOTAL, REST = str(SBP.sum()), str(SBP[1:].sum())

OTHER_KERNEL = """
import json, os, sys
from tests.shield.conftest import Bench
from tests.support.model_server import ModelServer

with ModelServer() as server:
    os.environ.update(server.environ)
    bench = Bench(server)
    print(json.dumps([bench.call("Query", sql=sql) for sql in sys.argv[1:]]))
"""


def in_another_process(*queries):
    environ = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3]), "PYTHONHASHSEED": "random"}
    command = [sys.executable, "-c", OTHER_KERNEL, *queries]
    return json.loads(subprocess.run(command, env=environ, stdout=subprocess.PIPE, check=True).stdout)


def ask(bench, sql):
    return bench.call("Query", sql=sql)


def restart(bench, variables=None, **options):
    KERNEL.__init__()
    bench.variables = variables or {"patients": clinic()}
    return bench.make(**options)


def files(home):
    return sorted(home.glob("shield/*.ledger/*"))


def test_two_processes_know_each_others_figures_and_repeat_them(shielded):
    first = ask(shielded, ALL)
    ages = "SELECT sum(age) FROM patients"
    less_one, again, their_ages = in_another_process(BUT_ONE, ALL, ages)
    assert TOTAL in first
    assert again == first
    assert REST not in less_one
    assert "held back" in less_one.lower()
    assert str(clinic().age.sum()) in their_ages
    assert str(clinic().age[1:].sum()) not in ask(shielded, f"{ages} WHERE diagnosis NOT LIKE 'Erd%'")
    assert ask(shielded, ages) == their_ages


def test_a_value_edited_after_a_restart_is_noticed(shielded):
    ask(shielded, ALL)
    edited = clinic()
    edited.loc[0, "sbp"] = 0
    assert REST not in ask(restart(shielded, {"patients": edited}), ALL)


def test_a_table_with_no_key_is_known_under_another_name(bench):
    frame = clinic()[["diagnosis", "age", "sbp", "ldl"]]
    restart(bench, {"patients": frame}).command("protect patients")
    assert TOTAL in ask(bench, ALL)
    restart(bench, {"df": frame.copy()})
    assert REST not in ask(bench, BUT_ONE.replace("patients", "df"))
    assert TOTAL in ask(bench, ALL.replace("patients", "df"))


def test_it_lasts_through_another_hash_function(shielded, monkeypatch):
    ask(shielded, ALL)
    hashed = identity.hashed
    monkeypatch.setattr(identity, "hashed", lambda *given: f"xor({hashed(*given)}, 987654321)")
    monkeypatch.setattr(identity, "hash_name", lambda dialect: "a later release")
    assert REST not in ask(restart(shielded), BUT_ONE)
    assert TOTAL in ask(shielded, ALL)


def test_it_outlasts_turning_the_shield_off_and_moving_the_project(shielded, project, monkeypatch):
    ask(shielded, ALL)
    KERNEL.turn_off()
    shielded.command("protect patients")
    assert REST not in ask(shielded, BUT_ONE)
    monkeypatch.chdir(shutil.copytree(project, project.with_name("moved")))
    assert REST not in ask(restart(shielded), BUT_ONE)
    assert TOTAL in ask(shielded, ALL)


def test_it_is_private_closed_to_the_model_and_does_not_grow_by_repeats(shielded, home):
    sql = "SELECT site, avg(sbp), count(*) FROM patients GROUP BY site ORDER BY site"
    first = ask(shielded, sql)
    path, *_ = written = files(home)
    assert ask(restart(shielded), sql) == first
    assert files(home) == written
    assert os.name == "nt" or not (path.stat().st_mode | path.parent.stat().st_mode) & 0o077
    text = b"".join(zstd.decompress(each.read_bytes()) for each in written).decode("latin-1")
    assert "released" in text
    assert not [value for value in (*planted(clinic()), "Boston") if value in text]
    told = shielded.run(f"import {zstd.__name__} as zstd; print(zstd.open({str(path)!r}).read(800))")
    assert "withheld" in told
    assert "released" not in told
    assert KERNEL.shield.coverage.protects_path(path)
    assert "binary file" not in shielded.call("Read", file_path=str(path))


@pytest.mark.parametrize("exact_rows", [evidence.EXACT_ROWS, 0], ids=["by person", "by bucket"])
def test_a_repeat_is_the_same_question_in_whatever_order_it_is_added_up(bench, home, monkeypatch, exact_rows):
    monkeypatch.setattr(evidence, "EXACT_ROWS", exact_rows)
    # Two people's amounts cancel, so that their sums are nothing but rounding.
    random = np.random.default_rng(0)
    amounts = random.uniform(1, 9, (40, 7)).round(2)
    amounts[:2] = 0.1, 0.2, 0.3, 0.7, -0.4, -0.6, -0.3
    frame = pd.DataFrame({"patient_id": np.repeat(range(700_001, 700_041), 7), "amount": amounts.ravel()})
    sql = "SELECT round(sum(amount), 2) FROM df"
    restart(bench, {"df": frame}).command("protect df")
    first, written, sums = ask(bench, sql), files(home), set()
    assert f"{amounts.sum():.2f}" in first
    monkeypatch.setattr(stored_ledger, "MOST_SETS", 1)
    for _ in range(4):
        frame = frame.sample(frac=1, random_state=random, ignore_index=True)
        sums.add(np.cumsum(frame.amount[frame.patient_id == 700_001].to_numpy())[-1])
        assert ask(restart(bench, {"df": frame}), sql) == first
    assert len(sums) > 1
    assert files(home) == written


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: data[:-20] + bytes([data[-20] ^ 1]) + data[-19:],
        lambda _: b"",
        lambda _: zstd.compress(b"[99, [], [], []]"),
    ],
)
def test_a_damaged_record_stops_figures_until_it_is_restored(shielded, home, damage):
    ask(shielded, ALL)
    [path] = files(home)
    path.write_bytes(damage(whole := path.read_bytes()))
    told = ask(restart(shielded), BUT_ONE)
    assert path.name in told
    assert "restore" in told
    path.write_bytes(whole)
    assert REST not in ask(shielded, BUT_ONE)
    assert TOTAL in ask(shielded, ALL)


def test_a_figure_that_cannot_be_recorded_is_not_given(shielded, home, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(stored_ledger, "write_atomically", full)
        assert "No space left" in ask(shielded, ALL)
    monkeypatch.setattr(stored_ledger, "_LOCK_SECONDS", 0)
    with FileLock(f"{KERNEL.shield.store.ledger}.lock"):
        assert "Another kernel" in ask(shielded, ALL)
    assert TOTAL in ask(shielded, ALL)
    assert REST not in ask(restart(shielded), BUT_ONE)


def test_with_no_storage_it_is_read_and_kept_in_memory_but_not_written(shielded, home):
    ages = "SELECT sum(age) FROM patients"
    ask(shielded, ALL)
    before = files(home)
    restart(shielded, session_storage="none")
    assert REST not in ask(shielded, BUT_ONE)
    assert str(clinic().age.sum()) in ask(shielded, ages)
    assert str(clinic().age[1:].sum()) not in ask(shielded, f"{ages} WHERE diagnosis NOT LIKE 'Erd%'")
    assert files(home) == before


def test_a_kernel_reads_only_the_columns_that_it_is_asked_about(shielded, home):
    ask(shielded, ALL)
    [path] = files(home)
    path.write_bytes(b"")
    assert str(clinic().age.sum()) in ask(restart(shielded), "SELECT sum(age) FROM patients")
    assert "restore" in ask(shielded, ALL)


@pytest.mark.parametrize("asked", [(ALL, "SELECT sum(copy) FROM df"), ("SELECT sum(copy) FROM df", ALL)])
def test_but_a_column_that_code_made_is_compared_with_all(shielded, asked):
    for sql, is_given in zip(asked, (True, False), strict=True):
        restart(shielded).run("df = patients.assign(copy=patients.sbp.where(patients.index > 0))")
        told = ask(shielded, sql.replace("copy", '"copy"'))
        assert (TOTAL in told or REST in told) == is_given


def test_a_file_whose_name_has_no_column_is_read_for_any(shielded, home):
    ask(shielded, ALL)
    [path] = files(home)
    path.rename(path.with_name(f"{path.name.partition('.')[0]}.zst"))
    assert REST not in ask(restart(shielded), BUT_ONE)
    assert TOTAL in ask(shielded, ALL)
    assert len(files(home)) == 1


@pytest.mark.parametrize("storage", ["none", "files"])
def test_when_it_is_full_only_earlier_figures_are_given(shielded, home, monkeypatch, storage):
    monkeypatch.setattr(stored_ledger, "MOST_SETS", 50)
    restart(shielded, **({"session_storage": "none"} if storage == "none" else {}))
    assert TOTAL in ask(shielded, ALL)
    before = files(home)
    told = ask(shielded if storage == "none" else restart(shielded), "SELECT sum(age) FROM patients")
    assert "is full" in told
    assert str(clinic().age.sum()) not in told
    assert TOTAL in ask(shielded, ALL)
    assert files(home) == before
