"""One wandb run a job. It lives in the supervisor, so it ends in the right state even if the job is killed.

No fault of wandb's costs a result: each becomes a warning.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar
from urllib.error import HTTPError
from urllib.request import urlopen

from proxlab.errors import InputError, require
from proxlab.files import write_json
from proxlab.runner.folder import CURVE, SAMPLES, read_json
from proxlab.runner.spec import Job, Launch
from proxlab.runner.tracking import payload
from proxlab.runner.tracking.mode import environment_mode, mode_of

EXIT_CODES = {"done": 0, "diverged": 1, "failed": 1, "interrupted": 255}
SETTINGS: dict[str, Any] = {
    # Nothing but the payload: no console, command line, host, paths, code or system statistics.
    "console": "off",
    "host": "proxlab",
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "silent": True,
    "symlink": False,
    "init_timeout": 15,
    "finish_timeout": 60,
    "finish_timeout_raises": True,
}
UNSENT = "unsent"
"""This file marks an online run's folder until all of it has reached the server, so that `sync` finds it."""
PLOTTED = "plotted.json"
"""This file says how far an online run's curve has got, so that a resumed job repeats no point."""


def import_wandb() -> Any:
    os.environ |= {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    return import_module("wandb")


def connect() -> None:
    """Refuse at once where wandb would prompt for a key, or retry for minutes."""
    mode = environment_mode()
    require(mode in (None, "online"), f"WANDB_MODE={mode} forbids contacting wandb: unset it")
    wandb = import_wandb()
    require(wandb.login(prompt=False, verify=False), "wandb has no API key: run `wandb login`")
    server = wandb.setup().settings.base_url
    try:
        urlopen(server, timeout=SETTINGS["init_timeout"]).close()
    except HTTPError:
        pass  # any answer will do
    except OSError as error:
        raise InputError(f"{server} does not answer: {error}") from error


class Tracker:
    offline_launches: ClassVar[set[str]] = set()
    """The launches for which going online has failed, so that their other jobs do not wait too."""

    def __init__(self, job: Job, launch: Launch) -> None:
        self.job = job
        self.launch = launch
        self.mode = "disabled"
        self.run: Any = None
        self.online_folder: Path | None = None
        self.plotted = 0.0
        """The last step of the curve that wandb has been given."""
        self.warnings: list[str] = []

    def prepare(self) -> None:
        """Do what is slow while the job's process is still importing."""
        configured = self.job.config["logger"].get("mode")
        self.mode = mode_of(configured)
        if configured == "online" and self.mode != "online":
            self.warnings.append(f"WANDB_MODE={self.mode} overrides logger.mode=online")
        if self.mode != "disabled":
            wandb = import_wandb()
            with suppress(Exception):  # `start` tries again, and warns
                wandb.setup()

    def start(self, run_id: str, private: bool, history: Iterable[dict[str, float]]) -> None:
        """`history` is what earlier attempts logged. It is logged again, unless they were online too."""
        self.private = private and self.job.config["logger"].get("share_patient_data") is not True
        if self.mode == "online" and self.launch.token not in self.offline_launches:
            try:
                if self._go_online(run_id):
                    return
            except Exception as error:
                self.offline_launches.add(self.launch.token)
                self.warnings.append(f"logging offline, for `proxlab-wandb sync` to upload later ({error})")
        if self.mode != "disabled" and not self.online_folder:
            with self._guarded():
                self._init(run_id, mode="offline")
        for row in history:
            self.log_training(row)

    def log_training(self, row: dict[str, float]) -> None:
        if self.run:
            with self._guarded():
                self.run.log(payload.training_row(row))

    def log_curve(self, points: list[dict[str, float]]) -> None:
        """Part of the curve, while it is traced."""
        if self.run:
            with self._guarded():
                self._plot(points)

    def finish(self, result: dict[str, Any]) -> None:
        if not self.run:
            return
        files = result.get("files", ())
        with self._guarded():
            if CURVE in files:
                self._plot(payload.curve_points(self.job.folder))
            if SAMPLES in files and not self.private:
                pictures = payload.pictures(self.job.folder, volumes=self.job.settings.get("data.dims") == 3)
                if images := [import_wandb().Image(pixels, caption=caption) for pixels, caption in pictures]:
                    self.run.log({payload.IMAGES: images})
            self.run.summary.update(payload.summary(result))
            self.run.finish(EXIT_CODES[result["status"]])
            if self.online_folder:
                (self.online_folder / UNSENT).unlink()

    def _go_online(self, run_id: str) -> bool:
        """Return whether this continues an attempt that was online too."""
        connect()
        attempts = [read_json(path / PLOTTED) for path in self.job.folder.glob(f"wandb/run-*-{run_id}")]
        self._init(run_id, mode="online", resume="allow")
        folder = Path(self.run.settings.sync_dir)
        (folder / UNSENT).touch()
        plotted = max((attempt.get("step", 0) for attempt in attempts), default=0)
        write_json(folder / PLOTTED, {"step": plotted})
        self.online_folder, self.plotted = folder, plotted
        return bool(attempts)

    def _plot(self, points: Iterable[dict[str, float]]) -> None:
        for point in points:
            if point["step"] > self.plotted:
                self.run.log(payload.curve_row(point))
                self.plotted = point["step"]
        if self.online_folder:
            write_json(self.online_folder / PLOTTED, {"step": self.plotted})

    def _init(self, run_id: str, **how: str) -> None:
        wandb, options = import_wandb(), self.job.config["logger"]
        self.run = wandb.init(
            id=run_id,
            dir=self.job.folder,
            project=options.get("project"),
            entity=options.get("entity"),
            reinit="create_new",
            settings=wandb.Settings(**SETTINGS),
            **payload.describe(self.job, self.launch.out, self.private),
            **how,
        )
        for section, axis in payload.AXES.items():
            self.run.define_metric(f"{section}/{axis}", hidden=True)
            self.run.define_metric(f"{section}/*", step_metric=f"{section}/{axis}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            self.warnings.append(f"wandb failed, and the run's own files are unaffected: {error}")
