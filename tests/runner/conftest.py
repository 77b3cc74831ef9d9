import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from proxlab.cli.run import main

OWN = Path(__file__).parent / "own"
DEFAULTS = {"data": "signals", "solver": "shrink", "logger": "none", "out": "run"}


def arguments_for(words):
    words = [part for word in words for part in ([word] if isinstance(word, str) else word)]
    keys = {word.partition("=")[0] for word in words}
    own = [] if "--config-dir" in words else ["--config-dir", str(OWN)]
    return [*own, *(f"{key}={value}" for key, value in DEFAULTS.items() if key not in keys), *words]


@dataclass
class Ended:
    code: int
    out: str
    err: str


class Lab:
    """A user in an empty folder, who has the toys. Runs go to `run` unless they say otherwise."""

    def __init__(self, home, capfd, monkeypatch):
        self.home, self.capfd, self.monkeypatch = home, capfd, monkeypatch
        self.processes = []

    def __call__(self, *words, code=0):
        """Run proxlab in this process, and check its exit code."""
        try:
            main(arguments_for(words))
            ended = Ended(0, *self.capfd.readouterr())
        except SystemExit as stop:
            ended = Ended(stop.code, *self.capfd.readouterr())
        assert ended.code == code, ended
        return ended

    def refuses(self, *words):
        """The one line with which the command is refused."""
        [line] = self(*words, code=2).err.splitlines()
        return line

    def start(self, *words, **options):
        """Run proxlab as a terminal would, in a process group of its own."""
        command = [Path(sys.executable).with_name("proxlab"), *arguments_for(words)]
        # Tests that were started in the background ignore Ctrl-C, and the command would inherit that.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        self.processes.append(
            subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options)
        )
        return self.processes[-1]

    def hold_at(self, point):
        """Jobs wait at this point until the file that is returned is removed."""
        gate = self.home / "gate"
        gate.touch()
        self.monkeypatch.setenv("TOY_WAIT", point)
        self.monkeypatch.setenv("TOY_GATE", str(gate))
        return gate

    def journal(self):
        return (self.home / "journal").read_text().splitlines()

    def forget(self):
        (self.home / "journal").write_text("")

    def until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline, self.journal()
            time.sleep(0.05)

    def result(self, folder="run"):
        return json.loads((Path(folder) / "result.json").read_text())

    def results(self, folder="run"):
        return {path.parent.name: self.result(path.parent) for path in Path(folder).glob("*/result.json")}

    def curve(self, folder="run"):
        """The columns of curve.csv, without the clock."""
        return {
            name: column for name, column in self.table(f"{folder}/curve.csv").items() if name != "seconds"
        }

    def history(self, folder="run"):
        """The rows of training.jsonl without the clock, which must never run back."""
        rows = [json.loads(line) for line in Path(folder, "training.jsonl").read_text().splitlines()]
        seconds = [row.pop("seconds") for row in rows]
        assert seconds == sorted(seconds) and seconds[-1] > 0
        return rows

    def table(self, path):
        with Path(path).open() as file:
            header, *rows = csv.reader(file)
        return {name: [float(row[index]) for row in rows] for index, name in enumerate(header)}

    def snapshot(self, folder="run"):
        # wandb's own logs go on growing after a run has ended.
        files = (p for p in Path(folder).rglob("*") if p.is_file() and not {"lock", "logs"} & set(p.parts))
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def lab(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", ["proxlab"])
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    monkeypatch.setenv("TOY_JOURNAL", str(tmp_path / "journal"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # Whoever runs the tests, wandb finds no key, and its server is a closed port.
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.delenv("WANDB_MODE", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path / "wandb-config"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:1")
    lab = Lab(tmp_path, capfd, monkeypatch)
    lab.forget()
    yield lab
    for process in lab.processes:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
