import os
import threading

import pytest

from codeagent_jupyter.core.settings import Project
from codeagent_jupyter.system.files import write_atomically
from codeagent_jupyter.workspace import files, writes
from codeagent_jupyter.workspace.files import FileBackups
from codeagent_jupyter.workspace.variables import Undone


@pytest.fixture
def step(project):
    return FileBackups(Project(project, project, project / "home"))


def restore(step):
    step.restore(undone := Undone())
    return undone


def write(step, path, data):
    step.before_writing(path)
    write_atomically(path, data)
    step.after_call()


def test_a_file_gets_its_first_bytes_and_mode_back(step, project):
    path = project / "run.sh"
    path.write_bytes(b"\xef\xbb\xbfone\r\n")
    path.chmod(0o750)
    write(step, path, b"two")
    write(step, path, b"three")
    assert restore(step).restored == [str(path)]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbfone\r\n", 0o750)


def test_new_files_go_with_their_folders_unless_those_hold_something(step, project):
    write(step, project / "a/b/one.txt", b"1")
    write(step, project / "a/b/two.txt", b"2")
    write(step, project / "c/three.txt", b"3")
    (project / "c/mine.txt").touch()
    assert len(restore(step).removed) == 3
    assert not (project / "a").exists()
    assert [path.name for path in (project / "c").iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("since", ["edited", "deleted", "linked"])
def test_a_file_that_was_changed_since_is_left(step, project, since):
    path, elsewhere = project / "notes.txt", project / "elsewhere.txt"
    path.write_bytes(b"old")
    elsewhere.write_bytes(b"new")
    write(step, path, b"new")
    path.unlink()
    if since == "edited":
        path.write_bytes(b"mine")
    elif since == "linked":
        path.symlink_to(elsewhere)
    assert list(restore(step).left) == [str(path)]
    now = path.read_bytes() if path.exists() else None
    assert now == {"edited": b"mine", "deleted": None, "linked": b"new"}[since]


def test_a_write_that_failed_leaves_nothing_to_undo(step, project):
    path = project / "notes.txt"
    step.before_writing(path)
    step.after_call()
    path.write_bytes(b"mine")
    undone = restore(step)
    assert (undone.removed, undone.left, path.read_bytes()) == ([], {}, b"mine")


def test_what_the_user_saved_between_two_writes_is_kept(step, project):
    path = project / "notes.txt"
    write(step, path, b"theirs")
    path.write_bytes(b"theirs, mine")
    write(step, path, b"theirs, mine, theirs again")
    assert list(restore(step).left) == [str(path)]
    assert path.read_bytes() == b"theirs, mine"


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.fixture
def data(session, project):
    (project / "raw").mkdir()
    for name in ("data.csv", "raw/one.csv"):
        (project / name).write_text(f"a\n{name}\n")
    session.user(
        "import os, pathlib, shutil, subprocess, pyarrow as pa, pyarrow.csv, concurrent.futures as cf"
    )
    session.user("df = pd.DataFrame({'b': [1]}); target = pathlib.Path('data.csv')")
    session.user("from shutil import rmtree as wipe; import functools; drop = functools.partial(os.remove)")
    return tree(project)


@pytest.mark.parametrize(
    ("code", "restored", "removed"),
    [
        ("df.to_csv('data.csv')", ["data.csv"], []),
        ("df.to_csv('da' + 'ta.csv', mode='a')", ["data.csv"], []),
        ("os.makedirs('a/b'); np.save('a/b/x', [1])", [], ["a/b/x.npy"]),
        ("next(pathlib.Path().glob('*.csv')).unlink()", ["data.csv"], []),
        ("os.truncate(target, 1)", ["data.csv"], []),
        ("df.to_csv('t.tmp'); os.replace('t.tmp', target)", ["data.csv"], []),
        ("shutil.rmtree('raw')", ["raw/one.csv"], []),
        ("wipe('raw')", ["raw/one.csv"], []),
        ("drop('da' + 'ta.csv')", ["data.csv"], []),
        ("__import__('io').FileIO('da' + 'ta.csv', 'w').close()", ["data.csv"], []),
        ("__import__('bz2').open('da' + 'ta.csv', 'w').close()", ["data.csv"], []),
        ("np.ones(9).tofile('da' + 'ta.csv')", ["data.csv"], []),
        ("os.rename('raw', 'old')", ["raw/one.csv"], ["old/one.csv"]),
        ("cf.ThreadPoolExecutor().submit(df.to_csv, 'da' + 'ta.csv').result()", ["data.csv"], []),
        ("pl.from_pandas(df).write_csv('data.csv')", ["data.csv"], []),
        ("pl.from_pandas(df).write_csv(target)", ["data.csv"], []),
        ("pa.csv.write_csv(pa.table(df), 'new file.csv')", [], ["new file.csv"]),
        ("pl.from_pandas(df).write_csv('t' + '.tmp'); os.replace('t' + '.tmp', target)", ["data.csv"], []),
        ("subprocess.run('mv data.csv moved.csv', shell=True)", ["data.csv"], ["moved.csv"]),
        ("pd.read_csv('data.csv').to_dict(); open('data.csv', 'r+').close()", [], []),
    ],
)
def test_files_that_code_wrote_go_back(session, project, data, code, restored, removed):
    changes = session.turn(code)
    undone = session.undo()
    names = [[os.path.relpath(each, project) for each in got] for got in (undone.restored, undone.removed)]
    assert (names, undone.left, tree(project)) == ([restored, removed], {}, data)
    assert set(changes.files) == {project / name for name in restored + removed}


def test_what_compiled_code_wrote_under_a_computed_name_is_named_and_left(session, project, data):
    session.turn("for name in ('data', 'new'): pl.from_pandas(df).write_csv(f'{name}.csv')")
    after, undone = tree(project), session.undo()
    assert (sorted(undone.left), tree(project)) == (
        [str(project / "data.csv"), str(project / "new.csv")],
        after,
    )


@pytest.mark.parametrize(
    "code",
    [
        "os.rename('data.csv', 'kept')",
        "shutil.copy('data.csv', 'kept'); df.to_csv('data.csv')",
        "open('kept', 'w').write(open('data.csv').read().upper()); os.remove('data.csv')",
    ],
)
def test_the_only_copy_of_a_file_over_the_budget_is_never_removed(session, project, data, monkeypatch, code):
    monkeypatch.setattr(files, "MOST_BYTES", 5)
    session.turn(code)
    assert sorted(session.undo().left) == [str(project / "data.csv"), str(project / "kept")]
    assert (project / "kept").read_bytes().lower() == data["data.csv"]


@pytest.mark.parametrize("move", ["shutil.move({!r}, 'got.csv')", "os.system('mv {} got.csv')"])
def test_a_file_that_was_moved_in_from_elsewhere_is_not_lost(session, project, data, tmp_path_factory, move):
    download = tmp_path_factory.mktemp("downloads") / "only.csv"
    download.write_text("precious")
    os.utime(download, (1, 1))
    session.turn(move.format(str(download)))
    session.undo()
    assert [path.read_text() for path in (download, project / "got.csv") if path.exists()] == ["precious"]


def test_what_the_users_own_thread_wrote_meanwhile_stays(session, project, data):
    go = session.names["go"] = threading.Event()
    mine = session.names["mine"] = threading.Thread(target=lambda: go.wait() and (project / "log").touch())
    mine.start()
    session.turn("go.set(); mine.join()")
    assert (list(session.undo().left), (project / "log").exists()) == ([str(project / "log")], True)


def test_a_database_is_named_and_never_replaced(session, project, data):
    session.user("import sqlite3; db = sqlite3.connect('my.db'); df.to_sql('a', db)")
    session.turn("df.to_sql('b', sqlite3.connect('my.db'))")
    assert "database" in session.undo().left[str(project / "my.db")]
    session.user("db.execute('select * from b').fetchall(); db.close()")


def test_several_turns_on_one_file_and_a_private_file_that_comes_back(session, project, data):
    (project / "data.csv").chmod(0o640)
    for code in ("df.to_csv('data.csv')", "df.T.to_csv('data.csv')", "os.remove('data.csv')"):
        session.turn(code)
    assert [len(session.undo().restored) for _ in range(3)] == [1, 1, 1]
    assert (tree(project), (project / "data.csv").stat().st_mode & 0o777) == (data, 0o640)


def test_a_project_too_large_to_list_says_so(session, project, data, monkeypatch):
    monkeypatch.setattr(writes, "MOST_LISTED", 1)
    session.turn("df.to_csv('raw/' + 'one.csv')")
    undone = session.undo()
    assert (list(undone.unknown), tree(project)) == ([f"{project}{os.sep}"], data)


@pytest.mark.parametrize(
    "code",
    [
        "with open('.github/checks.yml', 'w') as file: file.write('theirs')",
        "import os; os.remove(os.path.join('.github', 'checks.yml'))",
        "import shutil; shutil.rmtree('.github')",
    ],
)
def test_a_file_in_a_hidden_folder_goes_back_if_the_code_names_or_deletes_it(session, project, code):
    (path := project / ".github/checks.yml").parent.mkdir()
    path.write_text("mine")
    session.turn(code)
    assert (session.undo().restored, path.read_text()) == ([str(path)], "mine")
