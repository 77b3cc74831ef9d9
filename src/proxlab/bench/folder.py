"""A job's folder: who may write there, what may be replaced, and when a result can be trusted."""

import fcntl
import hashlib
import json
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import yaml

from proxlab.bench.spec import FINISHED, Job, deciding
from proxlab.errors import InputError, require
from proxlab.files import atomic, plain, write_json

FORMAT = 1
RESULT, RECORD, LOCK = "result.json", ".hydra/job.json", ".hydra/lock"
CURVE, SAMPLES, ESTIMATE = "curve.csv", "samples.npz", "estimate.npy"
MODEL, CHECKPOINT = "model.ckpt", "last.ckpt"
LOG, HISTORY = "run.log", "training.jsonl"
CONFIG, OVERRIDES = ".hydra/config.yaml", ".hydra/overrides.yaml"
RUN_FILES = (RESULT, CURVE, SAMPLES, ESTIMATE, MODEL, CHECKPOINT, LOG, HISTORY, CONFIG, OVERRIDES)


class RunFolder:
    def __init__(self, job: Job, launch: str) -> None:
        self.job = job
        self.launch = launch
        self.path = job.folder
        self.record: dict[str, Any] = {}
        """The identity of the job that the folder holds, the launch that last ran it, and its wandb id."""
        self.private = True
        """Whether the job is on patient data, as it may be until its process says otherwise."""
        self._lock: IO[str] | None = None

    def claim(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """Lock the folder for this job. Return its result if it has finished; else make way for a run."""
        self._protect_inputs()
        self.lock()
        result = self.result()
        changes = differences(self.record.get("identity", {}), identity)
        # A requeued job meets its own launch's files, and must not start again.
        if self.job.config["overwrite"] and self.record.get("launch") != self.launch:
            self._clear(result)
        elif changes:
            held = f"another run ({changes})" if self.record else "files of another run"
            require(
                self.expendable(), f"{self.path} holds {held}: choose another out=, or add overwrite=true"
            )
            self._clear(result)
        elif self._intact(result):
            return result
        self.begin(identity)
        return None

    def result(self) -> dict[str, Any]:
        return read_json(self.path / RESULT)

    def lock(self) -> None:
        """The system drops this lock when its holder dies, so it is never stale."""
        if self._lock is None:
            (self.path / LOCK).parent.mkdir(parents=True, exist_ok=True)
            lock = (self.path / LOCK).open("a")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
                raise InputError(f"{self.path} is locked by a job that is still running") from None
            self._lock = lock
            self.record = read_record(self.path)

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def expendable(self) -> bool:
        """Whether it holds no run, or only one that failed with no training to resume."""
        present = {name for name in RUN_FILES if (self.path / name).exists()}
        failed = bool(self.record) and self.result().get("status") == "failed"
        config = self.record.get("identity", {}).get("config", {})
        trains = config.get("train") and "solver.training._target_" in config
        return not present or (failed and not (trains and present & {MODEL, CHECKPOINT}))

    def begin(self, identity: dict[str, Any]) -> None:
        wandb_id = self.record.get("wandb_id") or secrets.token_hex(6)
        self.record = {
            "identity": identity,
            "launch": self.launch,
            "wandb_id": wandb_id,
            "private": self.private,
        }
        write_json(self.path / RECORD, self.record)
        self._remove([RESULT, *self.path.glob(".draft-*"), *self.path.glob("tables/.draft-*")])
        self._remove_wandb("offline-run")
        for name, content in {CONFIG: self.job.config, OVERRIDES: self.job.overrides}.items():
            with atomic(self.path / name) as draft:
                draft.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), "utf-8")

    def conclude(self, findings: dict[str, Any]) -> dict[str, Any]:
        """Write result.json. It comes last, and vouches for the other files by their checksums."""
        result = {
            "format": FORMAT,
            "status": "failed",
            "error": None,
            "names": self.job.names,
            "metrics": {},
            "seconds": {"train": 0.0, "solve": 0.0},
            "parameters": 0,
            "peak_memory": 0,
            "learned": self.job.learned,
            "tuned": {},
            "data": {"fingerprint": None, "n_test": 0},
            "gap_floor": None,
            "certified": None,
            "environment": {},
            **plain(findings),
            "config": plain(self.job.config, str),
            "files": {name: checksum(self.path / name) for name in findings.get("files", ())},
            "job": self.record,
        }
        write_json(self.path / RESULT, result)
        if result["status"] in FINISHED:
            self._remove([CHECKPOINT])
        return result

    def _intact(self, result: dict[str, Any]) -> bool:
        needs_estimate = self.job.config["save_estimate"] and result.get("status") == "done"
        return (
            result.get("status") in FINISHED
            and result.keys() >= {"metrics", "error", "files"}
            and (ESTIMATE in result["files"] or not needs_estimate)
            and all(checksum(self.path / name) == known for name, known in result["files"].items())
        )

    def _protect_inputs(self) -> None:
        ours = [(self.path / name).resolve() for name in (*RUN_FILES, "tables", "wandb")]
        for key, value in self.job.settings.items():
            if isinstance(value, str) and (key == "model" or key.endswith("path") or "." in value):
                clash = any(map(Path(value).resolve().is_relative_to, ours))
                require(not clash, f"{key}={value} is an input, and this run would replace it: change out=")

    def _clear(self, result: dict[str, Any]) -> None:
        tables = [
            path for path in self.path.glob("tables/*") if f"tables/{path.name}" in result.get("files", ())
        ]
        self._remove([*RUN_FILES, *tables])
        self._remove_wandb("*run")
        self.record = {}

    def _remove(self, names: Iterable[str | Path]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def _remove_wandb(self, kind: str) -> None:
        for run in self.path.glob(f"wandb/{kind}-*"):
            if run.name.endswith(f"-{self.record.get('wandb_id')}"):
                shutil.rmtree(run)


def read_record(folder: Path) -> dict[str, Any]:
    """The record is kept twice, so that one damaged file does not cost a run."""
    copies = read_json(folder / RECORD), read_json(folder / RESULT).get("job")
    return next((copy for copy in copies if isinstance(copy, dict) and "identity" in copy), {})


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def differences(then: dict[str, Any], now: dict[str, Any]) -> str:
    """How two identities differ. A change of config explains any other, so it is named alone."""
    was, config = deciding(then.get("config", {})), deciding(now["config"])
    if changed := _changed(was, config):
        parts = [f"{key} was {was.get(key, 'unset')}, now {config.get(key, 'unset')}" for key in changed]
    else:
        # 0.1.0 recorded proxlab's own source too.
        content = {
            key: value
            for key, value in then.get("content", {}).items()
            if key.partition(".")[0] != "the source of proxlab"
        }
        parts = [f"{key} has changed" for key in _changed(content, now["content"])]
    return "; ".join(parts[:4]) + (f"; and {len(parts) - 4} more" if len(parts) > 4 else "")


def _changed(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    keys = [key for key in now | then if then.get(key, ...) != now.get(key, ...)]
    return sorted(keys, key=lambda key: (not key.endswith("_target_"), key.count(".")))
