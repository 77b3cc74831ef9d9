"""Runs one job in a child process, and records how it ended, even if that process is killed."""

import json
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from proxlab.errors import InputError
from proxlab.files import plain
from proxlab.result_file import scores_of, split_of
from proxlab.runner import child, server
from proxlab.runner.folder import HISTORY, LOG, RESULT, RunFolder
from proxlab.runner.spec import Job, Launch, Outcome, ending_of
from proxlab.runner.tracking.run import Tracker

STOPPED = {"status": "interrupted", "error": "stopped by a signal"}

# The data and optima of this worker's last job, kept for the next job on the same data.
_shelves: dict[str, dict[str, Any]] = {}


class Supervisor:
    def __init__(self, job: Job, launch: Launch, on_progress: Callable[[str, float], None]) -> None:
        self.job = job
        self.launch = launch
        self.progress = on_progress
        self.folder = RunFolder(job, launch.token)
        self.tracker = Tracker(job, launch)
        self.findings: dict[str, Any] = {}
        """What the job has reported so far. It becomes result.json."""
        self.warnings: list[str] = []
        self.history: dict[tuple, dict[str, float]] = {}
        self.started = False
        """Whether the folder is this job's to write in."""
        self.earlier: dict[str, Any] | None = None
        """The result, if the job had finished before."""

    def run(self, share_data: bool) -> Outcome:
        """`share_data` says that a later job needs the same data."""
        output = ""
        try:
            server.start(self.launch.modules)
            self.tracker.prepare()
            with TemporaryDirectory(prefix="proxlab-") as scratch:
                self.early_log = Path(scratch) / LOG
                self.early_log.touch()
                arguments = self.job, self.launch.workers, share_data
                code = child.run_child(self, self.early_log, self.launch.modules, arguments)
                output = self.early_log.read_text(errors="replace")
            self.findings = _fate(code) | self.findings
        except Exception as error:
            self.report(ending_of(error))
        except (KeyboardInterrupt, SystemExit):
            self.findings = STOPPED | self.findings
            self._conclude()
            raise
        if not self.started and self.findings["status"] == "failed":
            self._explain(output)
        return self._conclude()

    def abandon(self, ending: dict[str, Any]) -> Outcome:
        """Write the result of a job whose worker died. The command's own process calls this."""
        self.report(ending)
        with suppress(InputError, OSError):
            if self.job.folder.is_dir():
                self.folder.lock()
            if self.folder.record.get("launch") == self.launch.token:
                if "status" in (result := self.folder.result()):
                    self.findings = result
                else:
                    self.tracker.prepare()
                    self.folder.private = self.folder.record["private"]
                    self.folder.begin(self.folder.record["identity"])
                    self._start("")
        return self._conclude()

    # The job's process calls `progress` and the public methods below, through its `Link`.

    def classify(self, private: bool) -> None:
        """Say whether the data are patient data. A data set may only know once it has loaded."""
        self.folder.private = private

    def leave_out(self, group: str, key: str) -> None:
        """Drop a key that is newer than what the job goes on from."""
        del self.job.config[group][key]

    def claim(self, identity: dict[str, Any]) -> bool:
        """Take the folder. Return False if it holds this job's result already."""
        self.earlier = self.folder.claim(identity)
        if self.earlier is None:
            self._start(self.early_log.read_text(errors="replace"))
        else:
            for key, value in self.folder.former.items():
                self.warn(f"a skipped run has {key}={value}, the default of its day: overwrite=true tunes it")
        return self.started

    def report(self, findings: dict[str, Any]) -> None:
        self.findings |= findings

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def log(self, row: dict[str, float]) -> None:
        """Training metrics. An epoch that is repeated after a resume counts once."""
        key = (row["step"], *row)  # a step can have several rows, with other metrics in each
        if key not in self.history:
            self.history[key] = row
            with (self.job.folder / HISTORY).open("a") as file:
                print(json.dumps(plain(row)), file=file)
            self.tracker.log_training(row)

    def is_online(self) -> bool:
        """Whether anyone can watch the job. An offline run takes its whole curve from the file."""
        return self.tracker.online_folder is not None

    def plot(self, points: list[dict[str, float]]) -> None:
        """Rows of the curve that are final, before its file is written."""
        self.tracker.log_curve(points)

    def share(self, name: str, value: Any) -> None:
        self._shelf()[name] = value

    def fetch(self, name: str) -> Any:
        return self._shelf().get(name)

    def _shelf(self) -> dict[str, Any]:
        key = self.launch.token + self.job.data_key
        if key not in _shelves:
            _shelves.clear()
        return _shelves.setdefault(key, {})

    def _start(self, output: str) -> None:
        """Open the logs. `output` is what the job printed before it had a folder."""
        self.started = True
        with (self.job.folder / LOG).open("a", encoding="utf-8") as log:
            log.write(output)
        with suppress(FileNotFoundError):
            for line in (self.job.folder / HISTORY).read_text(errors="replace").splitlines():
                with suppress(ValueError):  # a line cut short by a full disk
                    row = json.loads(line)
                    self.history[row["step"], *row] = row
        self.tracker.start(self.folder.record["wandb_id"], self.folder.private, self.history.values())

    def _explain(self, output: str) -> None:
        """For a job that failed before it had a folder. In a sweep it gets one, unless a run is there."""
        if self.launch.sweep:
            with suppress(InputError, OSError):
                self.folder.lock()
                if self.folder.expendable():
                    self.folder.begin({"config": plain(self.job.settings, str), "content": {}})
                    self._start(output)
        if not self.started and not self.findings.get("bad_input"):
            self.warn(output.strip())  # the traceback has no log to go to
        self.report({"refused": self.findings.get("bad_input", False)})

    def _conclude(self) -> Outcome:
        self.findings.pop("bad_input", None)
        refused = self.findings.pop("refused", False)
        result = self.earlier or self.findings
        try:
            if self.started:
                result = self.folder.conclude(result)
        except OSError as error:
            result = {"status": "failed", "error": result.get("error") or f"cannot write {RESULT}: {error}"}
        self.tracker.finish(result)
        self.folder.unlock()
        warnings = list(filter(None, dict.fromkeys(self.warnings + self.tracker.warnings)))
        status, error_line, metrics = result["status"], result.get("error"), scores_of(result)
        return Outcome(status, error_line, metrics, refused, bool(self.earlier), warnings, split_of(result))


def _fate(code: int) -> dict[str, Any]:
    """The ending of a process that reported none, from its exit code. Below 0, that is a signal."""
    if code >= 0:
        return {"status": "failed", "error": f"the process ended with code {code} and no result"}
    if -code in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        return STOPPED
    name = signal.Signals(-code).name
    return {"status": "failed", "error": f"killed by {name}" + " (out of memory?)" * (name == "SIGKILL")}
