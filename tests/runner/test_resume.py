"""The same command finishes what is left, reuses nothing stale, and replaces nothing unasked."""

import errno
import fcntl
import json
import multiprocessing
import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from proxlab.files import draft_prefix
from proxlab.runner import child, folder
from proxlab.runner.lock import LockedError, take_lock

LEARNED = "solver=learned_shrink"
EPOCHS = [f"epoch {epoch}" for epoch in range(4)]


@pytest.fixture
def unbroken(lab):
    """Checks that `run` has ended where a run that nothing disturbed did."""
    lab(LEARNED, "out=unbroken")
    lab.forget()

    def check():
        assert lab.result()["status"] == "done"
        assert lab.curve() == lab.curve("unbroken")
        assert lab.history() == lab.history("unbroken")
        assert sorted(os.listdir("run")) == sorted(os.listdir("unbroken"))  # noqa: PTH208

    return check


def epochs(lab):
    return [event for event in lab.journal() if event.startswith("epoch")]


def crash(lab, variable, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(variable, value)
        lab(LEARNED, code=1)
    lab.forget()


def test_a_finished_run_is_skipped_untouched(lab):
    lab(LEARNED)
    before = lab.snapshot()
    lab.forget()
    assert "skipped" in lab(LEARNED).out
    assert lab.snapshot() == before and lab.journal() == ["load"]


@pytest.mark.parametrize("point", ["epoch 1", "epoch 3"])
def test_a_job_killed_in_training_resumes_from_its_checkpoint(lab, unbroken, point):
    crash(lab, "TOY_KILL", point)
    lab(LEARNED)
    assert "epoch 0" not in epochs(lab) and point in epochs(lab)
    unbroken()


def test_the_logged_time_goes_on_from_the_checkpoint(lab):
    crash(lab, "TOY_KILL", "epoch 3")
    torch.save(torch.load("run/last.ckpt") | {"train_seconds": 1e6}, "run/last.ckpt")
    lab(LEARNED)
    first, *_, last = map(json.loads, Path("run/training.jsonl").read_text().splitlines())
    assert first["seconds"] < 1e6 <= last["seconds"] <= lab.result()["seconds"]["train"] + 1e-3


@pytest.mark.parametrize("name", ["last.ckpt", "model.ckpt", "curve.csv", "samples.npz"])
def test_a_job_killed_in_a_write_leaves_no_half_file(lab, unbroken, name):
    crash(lab, "TOY_KILL_WRITING", name)
    assert not Path("run", name).exists() and "SIGKILL" in lab.result()["error"]
    lab(LEARNED)
    assert name.endswith(".ckpt") or not epochs(lab)
    unbroken()


def test_ctrl_c_in_a_write_leaves_no_half_file(lab, unbroken):
    gate = lab.hold_at("writing")
    process = lab.start(LEARNED, env=os.environ | {"TOY_KILL_WRITING": "curve.csv"})
    lab.until(lambda: "writing" in lab.journal())
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 130
    assert lab.result()["status"] == "interrupted" and not Path("run/curve.csv").exists()
    gate.unlink()
    lab(LEARNED)
    unbroken()


def test_training_logs_that_were_not_read_yet_are_kept():
    ours, theirs = multiprocessing.Pipe()
    link, rows = child.Link(theirs), []
    link.tell("log", {"step": 1})
    link.tell("progress", "training", 0.5)
    link.tell("log", {"step": 2})
    child._keep_unread_logs(ours, SimpleNamespace(log=rows.append))
    assert rows == [{"step": 1}, {"step": 2}]


SMALL_CT = "data=ellipses data.size=32 data.views=8 data.n_val=2 data.n_test=2 depth=3"


@pytest.mark.parametrize(
    "job",
    [
        "data=simulated solver=lpgd_taut depth=3 solver.training.evaluations=10 solver.training.signals=50",
        f"{SMALL_CT} solver=ffpn solver.training.epochs=3 solver.training.steps=3",
        f"{SMALL_CT} solver=unrolled solver.training.epochs=3 solver.training.steps=2",
    ],
)
def test_each_way_to_train_ends_where_it_would_have(lab, monkeypatch, job):
    words = [*job.split(), "+probes.toys._target_=toys.nothing"]
    lab(words, "out=unbroken")
    monkeypatch.setenv("TOY_KILL_WRITING", "model.ckpt")
    lab(words, code=1)
    monkeypatch.delenv("TOY_KILL_WRITING")
    lab(words)
    assert "Resuming from last.ckpt" in Path("run/run.log").read_text()
    assert lab.curve() == lab.curve("unbroken") and lab.history() == lab.history("unbroken")


def test_a_file_that_does_not_fit_fails_the_job_with_the_cause(lab, unbroken):
    crash(lab, "TOY_FILE_SIZE", "6000")
    assert "File too large" in lab.result()["error"] and not Path("run/last.ckpt").exists()
    lab(LEARNED)
    unbroken()


def test_a_disk_too_full_for_the_result_costs_no_training(lab, unbroken):
    write_json = folder.write_json

    def full(path, content):
        if path.name == "result.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_json(path, content)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder, "write_json", full)
        assert "No space left" in lab(LEARNED, code=1).err
    lab.forget()
    lab(LEARNED)
    assert not epochs(lab)
    unbroken()


def cut(content):
    return content[: len(content) // 2]


def flip_a_weight(content):
    at = content.index(b"/data/0") + 64
    at += -at % 64
    return content[: at - 64] + bytes(byte ^ 1 for byte in content[at - 64 : at + 8]) + content[at + 8 :]


@pytest.mark.parametrize("damage", [cut, flip_a_weight, lambda content: b""])
def test_a_damaged_checkpoint_is_not_resumed(lab, unbroken, damage):
    crash(lab, "TOY_KILL", "epoch 3")
    Path("run/last.ckpt").write_bytes(damage(Path("run/last.ckpt").read_bytes()))
    assert "last.ckpt is damaged" in lab(LEARNED).err
    assert epochs(lab) == EPOCHS
    unbroken()


@pytest.mark.parametrize("name", ["result.json", "curve.csv", "model.ckpt"])
def test_a_damaged_file_of_a_finished_run_is_made_again(lab, unbroken, name):
    lab(LEARNED)
    Path("run", name).write_bytes(cut(Path("run", name).read_bytes()))
    assert "lam was 0.1, now 0.2" in lab.refuses(LEARNED, "lam=0.2")
    lab.forget()
    lab(LEARNED)
    assert epochs(lab) == (EPOCHS if name == "model.ckpt" else [])
    unbroken()


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)]
)
def test_a_command_that_is_stopped_leaves_no_process_and_resumes(lab, unbroken, number, send):
    gate, too_long_for_a_socket = lab.hold_at("epoch 2"), lab.home / ("long" * 30)
    too_long_for_a_socket.mkdir()
    process = lab.start(LEARNED, env=os.environ | {"TMPDIR": str(too_long_for_a_socket)})
    lab.until(lambda: "epoch 2" in lab.journal())
    assert "locked by a job that is still running" in lab.refuses(LEARNED, "overwrite=true")
    family = psutil.Process(process.pid).children(recursive=True)
    send(process.pid, number)
    _, err = process.communicate()
    lab.until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    if number != signal.SIGKILL:
        assert (process.returncode, len(err.splitlines())) == (130, 1), err
        assert lab.result()["status"] == "interrupted"
    gate.unlink()
    lab.forget()
    lab(LEARNED)
    assert "epoch 0" not in epochs(lab)
    unbroken()


@pytest.mark.parametrize(
    "damage", [{"seconds": {}}, {"files": []}, {"files": {}}, {"metrics": {"gap": "low"}}, {"status": []}]
)
def test_a_malformed_result_is_made_again(lab, damage):
    lab()
    metrics = lab.result()["metrics"]
    Path("run/result.json").write_text(json.dumps(lab.result() | damage))
    Path("run/.hydra/job.json").write_text('{"identity": []}')
    assert "skipped" not in lab().out and lab.result()["metrics"] == metrics


def test_a_run_of_a_newer_format_is_not_taken_for_a_damaged_one(lab):
    lab()
    Path("run/result.json").write_text(json.dumps(lab.result() | {"format": 99}))
    assert "newer proxlab" in lab.refuses()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_without_flock_a_job_runs_and_a_running_one_is_still_protected(lab, monkeypatch, code):
    def unsupported(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    lab()
    assert "skipped" in lab().out
    elsewhere = Path("run/.hydra/.draft-on00000000-1-abc.lock")
    elsewhere.touch()
    os.utime(elsewhere, (0, 0))  # however long that job has run
    assert f"remove {elsewhere.absolute()}" in lab.refuses()
    with take_lock(Path("run/.hydra/lock"), launch="abc"):  # that job, requeued here
        assert not elsewhere.exists() and "locked by a job" in lab.refuses()
    Path(f"run/.hydra/{draft_prefix().replace(f'-{os.getpid()}-', '-9999999-')}killed.lock").touch()
    assert "skipped" in lab().out and not list(Path("run/.hydra").glob(".draft-*"))


def test_a_lock_that_is_held_on_an_smb_share_is_not_taken_for_missing_flock(tmp_path, monkeypatch):
    def held(*arguments):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(fcntl, "flock", held)
    with pytest.raises(LockedError):
        take_lock(tmp_path / "lock")


def test_a_changed_config_is_refused_with_the_difference(lab):
    lab()
    before = lab.snapshot()
    assert "depth was 4, now 5" in lab.refuses("depth=5")
    assert "overwrite=true" in lab.refuses("solver=pgd")
    lab("logger=wandb")
    assert lab.snapshot() == before


def test_changed_data_weights_or_source_are_refused(lab):
    shutil.copytree(Path(__file__).parent / "own", "mine")
    Path("mine/solver/mine.yaml").write_text("_target_: my_solver.Mine\ndepth: 2\n")
    Path("mine/my_solver.py").write_text(
        "import toys\nfrom my_constants import A\nclass Mine(toys.Shrink): ..."
    )
    Path("mine/my_constants.py").write_text("A = 1")
    np.save("x.npy", np.eye(23, 4) + np.arange(4))
    mine = ["--config-dir", "mine", "solver=mine", "data.path=x.npy"]
    lab(mine, "out=start")
    job = [*mine, "model=start/model.ckpt"]
    lab(job)

    Path("mine/my_constants.py").write_text("A = 22")
    assert "the source of my_constants has changed" in lab.refuses(job)
    Path("mine/my_constants.py").write_text("A = 1")
    np.save("x.npy", np.eye(23, 4) + np.arange(4))
    assert "skipped" in lab(job).out
    lab(mine, "out=start", "seed=1", "overwrite=true")
    assert "the model has changed" in lab.refuses(job)
    np.save("x.npy", np.eye(23, 4) - np.arange(4))
    assert "the input data has changed" in lab.refuses(job)


def test_a_job_that_failed_with_nothing_to_keep_gives_way_to_its_correction(lab):
    lab("solver.fault=raise", code=1)
    lab()
    assert lab.result()["status"] == "done"
    lab(LEARNED, "solver.fault=raise", "out=trained", code=1)
    assert "solver.fault was raise" in lab.refuses(LEARNED, "out=trained")


def test_overwrite_replaces_the_runs_own_files_and_no_others(lab):
    lab(LEARNED, "logger=wandb", "save_estimate=true", "+probes.weights._target_=toys.weights")
    theirs = [Path("run", name) for name in ("notes.txt", "tables/mine.csv", "wandb/offline-run-1-abc/x")]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    before = lab.snapshot()
    lab.refuses("overwrite=true", "data=arrays", "data.path=gone.npz", "data.n_train=3")
    assert "is an input" in lab.refuses(LEARNED, "overwrite=true", "model=run/model.ckpt")
    assert lab.snapshot() == before

    lab("overwrite=true", "depth=2")
    assert lab.curve()["step"] == [1, 2]
    left = {path for path in lab.snapshot() if ".hydra" not in path.parts}
    ours = {
        Path("run", name) for name in ("result.json", "curve.csv", "model.ckpt", "samples.npz", "run.log")
    }
    assert left == ours | set(theirs)


@pytest.mark.parametrize("name", ["result.json", "model.ckpt", ".hydra/config.yaml"])
def test_another_programs_files_are_not_replaced(lab, name):
    Path("run", name).parent.mkdir(parents=True)
    Path("run", name).write_text('{"status": "failed"}')
    before = lab.snapshot()
    assert "holds files of another run" in lab.refuses()
    assert lab.snapshot() == before
