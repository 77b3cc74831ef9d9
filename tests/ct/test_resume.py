import itertools
import mmap
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab import InputError, reconstruct
from proxlab.apps.reconstruct import progress, volume
from proxlab.apps.reconstruct.store import OnDisk, one_by_one

DEGREES = np.arange(10) * 18.0  # too few views for the geometry to be questioned, which saves time
KEYS = {"angles": DEGREES, "center": 31.5, "weight": 300.0, "depth": 4, "negative": False}
SLICES = 6


@pytest.fixture(scope="module")
def stack(rods):
    return np.stack([rods(scale=1 - seed / 20).scan(DEGREES, seed=seed) for seed in range(SLICES)])


@pytest.fixture
def solved(monkeypatch):
    """The first slice of each batch that is solved. A batch is two slices; Ctrl-C comes at `stop`."""

    class Firsts(list):
        stop = None

    firsts, solve = Firsts(), volume.Volume._solved

    def noting(self, batch, first, *rest):
        if first == firsts.stop:
            firsts.stop = None
            firsts.clear()
            raise KeyboardInterrupt
        firsts.append(first)
        return solve(self, batch, first, *rest)

    monkeypatch.setattr(volume, "CHUNK_PIXELS", 2 * 64**2)
    monkeypatch.setattr(volume.Volume, "_solved", noting)
    return firsts


def interrupt(solved, x, out, at=4):
    solved.stop = at
    with pytest.raises(KeyboardInterrupt):
        reconstruct(x, out, **KEYS)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_killed_job_carries_on_and_writes_the_same_files(stack, solved, tmp_path, capsys):
    np.save(scan := tmp_path / "scan.npy", stack)
    killed = f"""
import os, signal
from proxlab import reconstruct
from proxlab.apps.reconstruct import volume
volume.CHUNK_PIXELS, solve = {volume.CHUNK_PIXELS}, volume.Volume._solved
def dying(self, batch, first, *rest):
    return os.kill(os.getpid(), signal.SIGKILL) if first == 4 else solve(self, batch, first, *rest)
volume.Volume._solved = dying
reconstruct("scan.npy", "resumed/image.npy", **{KEYS | {"angles": DEGREES.tolist()}})
"""
    assert subprocess.run([sys.executable, "-c", killed], cwd=tmp_path).returncode == -signal.SIGKILL
    reconstruct(scan, tmp_path / "resumed/image.npy", progress=True, **KEYS)
    assert solved == [4] and "Resuming after 4 of 6 slices" in capsys.readouterr().err
    reconstruct(scan, tmp_path / "whole/image.npy", **KEYS)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
    assert len(contents(tmp_path / "whole")) == 4


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"weight": 301.0},
        {"depth": 5},
        {"center": 31.4},
        {"rings": False},
        {"pixel_size": 2.0},
        {"negative": True},
        {"angles": DEGREES + 1},
        {"max_misfit": 0.5},
    ],
    ids=lambda change: next(iter(change), "one value"),
)
def test_another_job_starts_afresh_and_leaves_nothing_behind(stack, solved, tmp_path, change):
    interrupt(solved, stack, tmp_path / "image[0].npy", at=2)
    other = stack.copy()
    other[0, 3, 30] += 0 if change else 1e-4
    reconstruct(other, tmp_path / "image[0].npy", **KEYS | change)
    assert solved == [0, 2, 4] and not list(tmp_path.glob("*unfinished*"))


def test_a_job_that_finished_no_slice_leaves_nothing(stack, solved, tmp_path, monkeypatch):
    interrupt(solved, stack, tmp_path / "image.npy", at=0)
    full_disk = shutil.disk_usage(tmp_path)._replace(free=4 * SLICES * 64**2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full_disk)
    with pytest.raises(InputError, match="lacks the"):
        reconstruct(stack, tmp_path / "image.npy", **KEYS)
    assert not contents(tmp_path)


@pytest.mark.parametrize("other_job", ["0" * 24, "1" * 24])
def test_a_running_job_keeps_its_out_and_its_slices(stack, tmp_path, other_job):
    out, shape = tmp_path / "image.npy", (2, 3, 3)
    with closing(OnDisk(shape, out, "0" * 24)) as running:
        with pytest.raises(InputError, match="another job is still writing"):
            OnDisk(shape, out, other_job)
        assert list(tmp_path.iterdir()) == [running.path]
        running.add(np.ones(shape), {})
        reconstruct(stack[0], out, **KEYS)  # one slice needs no such file
        images = running.images()
    with closing(OnDisk(shape, out, "0" * 24)) as again:
        assert again.recovered() == [{}] and images.all()


@settings(max_examples=60)
@given(damage=st.floats(0, 0.999), cut=st.booleans())
def test_only_whole_batches_are_recovered(tmp_path_factory, damage, cut):
    """As after a power cut, which may end the file early or leave a part of it unwritten."""
    images, out = (
        np.arange(1, 25, dtype=np.float32).reshape(6, 2, 2) / 7,
        tmp_path_factory.mktemp("cut") / "a",
    )
    notes = [{"first": first} for first in (0, 2, 4)]

    def completed():
        store = OnDisk(images.shape, out, "0" * 24)
        recovered = store.recovered()
        for note in notes[len(recovered) :]:
            store.add(images[note["first"] :][:2], note)
        assert recovered == notes[: len(recovered)] and np.array_equal(store.images(), images)
        store.close()
        return store.path, len(recovered)

    path, _ = completed()
    whole = path.read_bytes()
    place = int(damage * len(whole))
    path.write_bytes(whole[:place] + (b"" if cut else bytes(4) + whole[place + 4 :]))
    assert completed()[1] < 3
    assert completed()[1] == 3


@pytest.mark.parametrize("name", ["image.tif", "image.nii.gz", "image.nii"])
def test_a_stack_on_disk_is_written_as_it_is_returned(stack, solved, tmp_path, name):
    image = reconstruct(stack, path := tmp_path / name, **KEYS).image
    saved = tifffile.imread(path) if name.endswith("tif") else np.moveaxis(nibabel.load(path).dataobj, 2, 0)
    assert np.array_equal(saved, image) and np.array_equal(image, reconstruct(stack, **KEYS).image)


def test_a_log_shows_the_time_left_before_the_first_slice_is_done(monkeypatch, capsys):
    clock = itertools.count()  # each step takes a second
    monkeypatch.setattr(progress, "monotonic", lambda: now)
    now = next(clock)
    shown = progress.Progress(total=100, done=0, depth=300, shown=True)
    for _ in range(100):
        for step in range(1, 41):
            now = next(clock)
            shown.stepped(step, 1)
        shown.finished(1)
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "Solving: 0/100 slices, 49:59 left" and len(lines) < 100
    done, minutes = map(int, re.findall(r"\d+", lines[-20])[::2])
    assert minutes == pytest.approx((100 - done) * 40 / 60, abs=2)


def test_a_stack_on_disk_does_not_pile_up_in_memory(tmp_path):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    with closing(OnDisk((32, 512, 512), tmp_path / "image.npy", "0" * 24)) as store:
        store.add(np.ones(store.shape, np.float32), {})
        stack = store.images()
    before = resident()
    assert max(resident() for image in one_by_one(stack) if image.all()) - before < stack.nbytes / 2
