"""The guard on destinations, drafts, and JSON."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxlab import files
from proxlab.errors import InputError
from proxlab.files import atomic, check_destination, to_json

WRITER = """
import sys, pathlib, proxlab.files
with proxlab.files.atomic(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    print(flush=True)
    input()
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scan.npy").write_text("input")
    Path("old.npy").write_text("result")
    Path("slices").mkdir()
    Path("link.npy").symlink_to("scan.npy")
    Path("hard.npy").hardlink_to("scan.npy")
    Path("broken").symlink_to("gone")
    return tmp_path


@pytest.mark.parametrize(
    ("out", "overwrite", "cause"),
    [
        ("old.npy", False, "old.npy exists.*overwrite=true"),
        ("broken", False, "broken exists"),
        ("old.npy", "no", "must be true or false"),
        ("slices/../scan.npy", True, "is an input"),
        ("link.npy", True, "is an input"),
        ("hard.npy", True, "is an input"),
        ("slices/new.npy", True, "holds the input files"),
        ("old.npy/deep/new.npy", True, "old.npy is a file, not a folder"),
        ("broken/new.npy", True, "not a folder"),
        ("../" + "n" * 300, True, "too long"),
        ("/proc/deep/new.npy", True, "cannot write in /proc"),  # where not even root may write
    ],
)
def test_a_bad_destination_is_refused_with_nothing_changed(home, out, overwrite, cause):
    before = sorted(home.rglob("*"))
    with pytest.raises(InputError, match=cause):
        check_destination([Path("fine/new.npy"), Path(out)], ["scan.npy", Path("slices")], overwrite)
    assert sorted(home.rglob("*")) == before


def test_a_folder_is_never_overwritten(home):
    with pytest.raises(InputError, match="slices is a folder"):
        check_destination([Path("slices")], overwrite=True)


def test_a_good_destination_gives_the_files_to_replace_and_makes_nothing(home):
    before = sorted(home.rglob("*"))
    inputs = [None, 3.5, np.ones(3), "chest", "~nobody-at-all/x", "9" * 5000, "scan.npy"]
    assert check_destination([Path("a/b/new.npy"), Path("old.npy")], inputs, True) == [Path("old.npy")]
    assert sorted(home.rglob("*")) == before


def test_a_draft_is_cleared_once_its_writer_is_dead_and_not_before(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "theirs.npy"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        [draft] = tmp_path.iterdir()
        os.utime(draft, (0, 0))
        check_destination([tmp_path / "ours.npy"])
        assert draft.exists()
        writer.kill()
        os.waitid(os.P_PID, writer.pid, os.WEXITED | os.WNOWAIT)  # dead, but its id is still taken
        check_destination([tmp_path / "ours.npy"], inputs=[draft])
        assert draft.exists()
        (tmp_path / f".draft-{writer.pid}-ours.npy").touch()  # as release 0.1.0 named it
        (users_own := tmp_path / f".draft-{writer.pid}-notes.csv").touch()
        check_destination([tmp_path / "ours.npy"])
    assert list(tmp_path.iterdir()) == [users_own]


def test_another_machines_draft_stays_for_a_week(tmp_path):
    no_process_here = 2**22 + 1
    draft = tmp_path / f".draft-on00000000-{no_process_here}-report"
    draft.mkdir()
    (draft / "figure.png").touch()
    for days, kept in ((6, True), (8, False)):
        os.utime(draft, (0, time.time() - days * 24 * 3600))
        files.clear_drafts(tmp_path)
        assert draft.exists() == kept


def test_the_longest_names_have_drafts_of_their_own(tmp_path):
    one, other = (tmp_path / f"{first}{'é' * 123}.nii.gz" for first in "ab")
    with atomic(one) as first, atomic(other) as second:
        assert first.name.endswith(".nii.gz")
        first.write_text("one")
        second.write_text("other")
    assert (one.read_text(), other.read_text()) == ("one", "other")


@given(st.lists(st.floats(width=32)))
def test_json_is_strict_and_takes_numpy(values):
    expected = [value if np.isfinite(value) else None for value in values]
    content = {"list": tuple(map(np.float32, values)), "array": np.array(values), "path": Path("é")}
    assert json.loads(to_json(content)) == {"list": expected, "array": expected, "path": "é"}
