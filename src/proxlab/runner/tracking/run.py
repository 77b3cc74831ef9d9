"""One wandb run a job. It lives in the supervisor, so it ends in the right state even if the job is killed.

No fault of wandb's costs a result: each becomes a warning.
"""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar
from urllib.error import HTTPError
from urllib.request import urlopen

from proxlab.errors import InputError, require
from proxlab.runner.folder import CURVE, SAMPLES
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
        self.unsent: Path | None = None
        self.warnings: list[str] = []

    def prepare(self) -> None:
        configured = self.job.config["logger"].get("mode")
        self.mode = mode_of(configured)
        if configured == "online" and self.mode != "online":
            self.warnings.append(f"WANDB_MODE={self.mode} overrides logger.mode=online")
        if self.mode != "disabled":
            import_wandb()

    def start(self, run_id: str, private: bool, history: Iterable[dict[str, float]]) -> None:
        """`history` is what earlier attempts logged. A new offline run logs it again."""
        self.private = private and self.job.config["logger"].get("share_patient_data") is not True
        if self.mode == "online" and self.launch.token not in self.offline_launches:
            try:
                connect()
                self._init(run_id, mode="online", resume="allow")
                self.unsent = Path(self.run.settings.sync_dir) / UNSENT
                self.unsent.touch()
                return
            except Exception as error:
                self.offline_launches.add(self.launch.token)
                self.warnings.append(f"logging offline, for `proxlab-wandb sync` to upload later ({error})")
        if self.mode != "disabled":
            try:
                self._init(run_id, mode="offline")
            except Exception as error:
                self._give_up(error)
            for row in history:
                self.log_training(row)

    def log_training(self, row: dict[str, float]) -> None:
        try:
            if self.run:
                self.run.log({f"train/{name.removeprefix('train/')}": value for name, value in row.items()})
        except Exception as error:
            self._give_up(error)

    def finish(self, result: dict[str, Any]) -> None:
        if not self.run:
            return
        files = result.get("files", ())
        try:
            for row in payload.curve_rows(self.job.folder) if CURVE in files else ():
                self.run.log(row)
            if SAMPLES in files and not self.private:
                pictures = payload.pictures(self.job.folder)
                if images := [import_wandb().Image(pixels, caption=caption) for pixels, caption in pictures]:
                    self.run.log({payload.IMAGES: images})
            self.run.summary.update(payload.summary(result))
            self.run.finish(EXIT_CODES[result["status"]])
            if self.unsent:
                self.unsent.unlink()
        except Exception as error:
            self._give_up(error)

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

    def _give_up(self, error: Exception) -> None:
        self.run = None
        self.warnings.append(f"wandb failed, and the run's own files are unaffected: {error}")
