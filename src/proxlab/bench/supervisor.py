"""Sees one job to a result or a reason, whatever becomes of its process."""

import json
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from proxlab.bench import child
from proxlab.bench.folder import HISTORY, LOG, RESULT, RunFolder
from proxlab.bench.spec import Job, Launch, Outcome, ending_of, finite
from proxlab.bench.tracking.run import Tracker
from proxlab.errors import InputError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# What this worker's last job loaded and certified, for the next job on the same data.
_shared: dict[str, dict[str, Any]] = {}


class Supervisor:
    """Its public methods, after `run`, are the messages that the job's process may send."""

    def __init__(self, job: Job, launch: Launch, on_progress: Callable[[str, float], None]) -> None:
        self.job = job
        self.launch = launch
        self.progress = on_progress
        self.folder = RunFolder(job, launch.token)
        self.tracker = Tracker(job, launch)
        self.findings: dict[str, Any] = {}
        self.warnings: list[str] = []
        self.history: dict[tuple, dict[str, float]] = {}
        self.started = False
        self.earlier: dict[str, Any] | None = None
        """The result, if the job had finished before."""

    def run(self, share: bool) -> Outcome:
        """`share` says that a later job has the same data."""
        try:
            with TemporaryDirectory(prefix="proxlab-") as scratch:
                self.early_log = Path(scratch) / LOG
                try:
                    self._attend(share)
                except (InputError, OSError) as error:
                    self.report(ending_of(error))
                except (KeyboardInterrupt, SystemExit):
                    self.report({"status": "interrupted", "error": "stopped by a signal"})
                    self._conclude()
                    raise
                return self._conclude()
        finally:
            self.folder.unlock()

    def claim(self, identity: dict[str, Any]) -> bool:
        """Whether to go on: the folder is this job's, and holds no result yet."""
        self.earlier = self.folder.claim(identity)
        if self.earlier is None:
            self._start()
        return self.started

    def track(self, private: bool) -> None:
        self.tracker.start(self.folder.record["wandb_id"], private, self.history.values())

    def report(self, findings: dict[str, Any]) -> None:
        self.findings |= findings

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def log(self, row: dict[str, float]) -> None:
        """Training metrics. An epoch that is repeated after a resume counts once."""
        if self.history.setdefault((row["step"], *row), row) is row:
            with (self.job.folder / HISTORY).open("a") as file:
                print(json.dumps(finite(row, lambda _: None)), file=file)
            self.tracker.log_training(row)

    def share(self, name: str, value: Any) -> None:
        self._shelf()[name] = value

    def fetch(self, name: str) -> Any:
        return self._shelf().get(name)

    def _shelf(self) -> dict[str, Any]:
        key = self.launch.token + self.job.data_key
        if key not in _shared:
            _shared.clear()
        return _shared.setdefault(key, {})

    def _attend(self, share: bool) -> None:
        self.job.check()
        child.start_server(self.launch.modules)
        self.tracker.prepare()
        code = child.run_child(self, self.early_log, self.job, self.launch.workers, share)
        if "status" not in self.findings:
            self.report(_fate(code))

    def _start(self) -> None:
        self.started = True
        with (self.job.folder / LOG).open("ab") as log, suppress(FileNotFoundError):
            log.write(self.early_log.read_bytes())
        with suppress(FileNotFoundError):
            for line in (self.job.folder / HISTORY).read_text().splitlines():
                with suppress(ValueError):  # a line cut short by a kill
                    row = json.loads(line)
                    self.history[row["step"], *row] = row

    def _conclude(self) -> Outcome:
        if self.earlier:
            return Outcome(
                self.earlier["status"], self.earlier["error"], self.earlier["metrics"], skipped=True
            )
        refused = self.findings.pop("bad_input", False) and not self.started
        result = self.findings
        try:
            if not self.started and result["status"] == "failed" and self.launch.sweep:
                self._start_if_vacant()
            if self.started:
                result = self.folder.conclude(result)
        except OSError as error:
            result = {"status": "failed", "error": result.get("error") or f"cannot write {RESULT}: {error}"}
        if not self.started and not refused and self.early_log.exists():
            self.warnings.append(self.early_log.read_text(errors="replace").strip())
        self.tracker.finish(result)
        warnings = list(filter(None, dict.fromkeys(self.warnings + self.tracker.warnings)))
        return Outcome(
            result["status"], result.get("error"), result.get("metrics", {}), refused, False, warnings
        )

    def _start_if_vacant(self) -> None:
        """A sweep's job leaves its reason even if it never ran, but never in place of another run."""
        with suppress(InputError):
            self.folder.lock()
            if self.folder.expendable():
                self.folder.begin({"config": finite(self.job.settings, str), "content": {}})
                self._start()
                self.track(private=True)


def _fate(code: int) -> dict[str, Any]:
    if code >= 0:
        return {"status": "failed", "error": f"the process ended with code {code} and no result"}
    name = signal.Signals(-code).name
    if -code in STOP_SIGNALS:
        return {"status": "interrupted", "error": f"stopped by {name}"}
    return {"status": "failed", "error": f"killed by {name}" + " (out of memory?)" * (name == "SIGKILL")}
