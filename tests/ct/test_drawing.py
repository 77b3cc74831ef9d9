"""The processes that draw training objects on a machine with many cores."""

import multiprocessing
import subprocess
import sys
import time
from itertools import islice

import psutil
import torch

from proxlab.data.imaging.mixed import Mixed

DRAWS_AND_WAITS = """
import multiprocessing, time, torch
from proxlab.data.imaging.mixed import Mixed

torch.get_num_threads = lambda: 8
Mixed.objects = lambda *_: torch.zeros(1, 512, 512)  # more than a pipe holds
data = Mixed(size=16, families=["parts"])
batches = data.batches(1, data.random(0))
next(batches)
print(*(child.pid for child in multiprocessing.active_children()), flush=True)
time.sleep(60)
"""


def test_they_draw_the_same_batches_and_end_with_the_epoch(monkeypatch):
    data, before = Mixed(size=16, families=["parts"]), set(multiprocessing.active_children())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    alone = list(islice(data.batches(2, data.random(0)), 5))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    batches = data.batches(2, data.random(0))
    for one, other in zip(alone, batches, strict=False):
        assert torch.equal(one.fine, other.fine) and one.seed == other.seed
        assert one.scanner.equals(other.scanner)
    assert len(set(multiprocessing.active_children()) - before) == 2
    del batches
    assert set(multiprocessing.active_children()) <= before


def test_they_do_not_outlive_a_killed_job():
    def is_running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with subprocess.Popen([sys.executable, "-c", DRAWS_AND_WAITS], stdout=subprocess.PIPE) as job:
        drawers = [psutil.Process(int(pid)) for pid in job.stdout.readline().split()]
        job.kill()
    deadline = time.monotonic() + 15
    while (left := list(filter(is_running, drawers))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in left:
        process.kill()
    assert len(drawers) == 2 and not left
