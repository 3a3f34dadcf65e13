from types import SimpleNamespace

import pytest

from codeagent_jupyter.system.files import write_atomically
from codeagent_jupyter.workspace.files import FileChanges
from codeagent_jupyter.workspace.variables import Undone


@pytest.fixture
def step():
    files, undone = FileChanges(write_atomically), Undone()
    return SimpleNamespace(
        files=files, close=files.after_call, restore=lambda: files.restore(undone) or undone
    )


def write(step, path, data):
    step.files.before_writing(path)
    write_atomically(path, data)
    step.files.after_call()


def test_a_file_gets_its_first_bytes_and_mode_back(step, project):
    path = project / "run.sh"
    path.write_bytes(b"\xef\xbb\xbfone\r\n")
    path.chmod(0o750)
    write(step, path, b"two")
    write(step, path, b"three")
    assert step.restore().restored == [str(path)]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbfone\r\n", 0o750)


def test_new_files_go_with_their_folders_unless_those_hold_something(step, project):
    write(step, project / "a/b/one.txt", b"1")
    write(step, project / "a/b/two.txt", b"2")
    write(step, project / "c/three.txt", b"3")
    (project / "c/mine.txt").touch()
    assert len(step.restore().removed) == 3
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
    assert list(step.restore().left) == [str(path)]
    now = path.read_bytes() if path.exists() else None
    assert now == {"edited": b"mine", "deleted": None, "linked": b"new"}[since]


def test_a_write_that_failed_leaves_nothing_to_undo(step, project):
    path = project / "notes.txt"
    step.files.before_writing(path)
    step.close()
    path.write_bytes(b"mine")
    undone = step.restore()
    assert (undone.removed, undone.left, path.read_bytes()) == ([], {}, b"mine")


def test_what_the_user_saved_between_two_writes_is_kept(step, project):
    path = project / "notes.txt"
    write(step, path, b"theirs")
    path.write_bytes(b"theirs, mine")
    write(step, path, b"theirs, mine, theirs again")
    assert list(step.restore().left) == [str(path)]
    assert path.read_bytes() == b"theirs, mine"
