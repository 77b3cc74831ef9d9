"""A job's folder: who may write there, what may be replaced, and when a result can be trusted."""

import json
import secrets
import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from proxlab.errors import InputError, is_number, require
from proxlab.files import DRAFT, atomic, check_writable, clear_drafts, plain, write_json
from proxlab.result_file import FORMAT, SPLITS, check_result, checksum
from proxlab.runner.lock import LockedError, take_lock
from proxlab.runner.spec import FINISHED, Job, deciding
from proxlab.settings import former_defaults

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
        """Whether the job may be on patient data. It is taken to be until its data have loaded."""
        self.former: dict[str, float] = {}
        """The defaults of an earlier release with which the folder's run was made, for the same command."""
        self._lock: ExitStack | None = None

    def claim(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """Lock the folder. Return the job's result if it has finished; else get ready to run or resume it."""
        self._protect_inputs()
        self._require_room()
        self.lock()
        result = self.result()
        version = result.get("format")
        newer = self.record and is_number(version) and version > FORMAT
        require(not newer or self.job.config["overwrite"], f"{self.path} holds a run of a newer proxlab")
        then = self.record.get("identity", {})
        self.former = self._former_defaults(then.get("config", {}), result)
        changes = differences(then, identity | {"config": identity["config"] | self.former})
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
            self._clear_drafts()
            return result
        self.begin(identity)
        return None

    def result(self) -> dict[str, Any]:
        return read_json(self.path / RESULT)

    def lock(self) -> None:
        if self._lock is None:
            try:
                self._lock = take_lock(self.path / LOCK, self.launch)
            except LockedError as error:
                raise InputError(f"{self.path} {error}") from None
            self.record = read_record(self.path)

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None

    def expendable(self) -> bool:
        """Whether another job may take the folder: it holds no run, or a failed one with no weights."""
        present = {name for name in RUN_FILES if (self.path / name).exists()}
        failed = bool(self.record) and self.result().get("status") == "failed"
        config = self.record.get("identity", {}).get("config", {})
        trains = config.get("train") and "solver.training._target_" in config
        return not present or (failed and not (trains and present & {MODEL, CHECKPOINT}))

    def begin(self, identity: dict[str, Any]) -> None:
        """Record whose folder this is. An earlier attempt's result goes; its weights and logs stay."""
        wandb_id = self.record.get("wandb_id") or secrets.token_hex(6)
        self.record = {
            "identity": identity,
            "launch": self.launch,
            "wandb_id": wandb_id,
            "private": self.private,
        }
        write_json(self.path / RECORD, self.record)
        self._remove([RESULT])
        self._clear_drafts()
        self._remove_wandb("offline-run")
        for name, content in {CONFIG: self.job.config, OVERRIDES: self.job.overrides}.items():
            with atomic(self.path / name) as draft:
                draft.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), "utf-8")

    def conclude(self, findings: dict[str, Any]) -> dict[str, Any]:
        """Write result.json. It comes last, and lists the checksums of the other files."""
        result = {
            "format": FORMAT,
            "status": "failed",
            "error": None,
            "names": self.job.names,
            "split": self.job.split if self.job.split in SPLITS else None,
            "metrics": {},
            "validation": {},
            "seconds": {"train": 0.0, "solve": 0.0},
            "parameters": 0,
            "peak_memory": 0,
            "learned": self.job.learned,
            "training": {},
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

    def _former_defaults(self, then: dict[str, Any], result: dict[str, Any]) -> dict[str, float]:
        """They count as this job's, unless its command sets them or it would replace a finished result."""
        if result.get("status") in FINISHED and not self._intact(result):
            return {}
        former = former_defaults(then, self.job.settings)
        return {key: value for key, value in former.items() if key not in self.job.typed}

    def _intact(self, result: dict[str, Any]) -> bool:
        """Whether the job has finished, and every file that it should have matches its checksum."""
        try:
            check_result(result)
        except InputError:
            return False
        files, status = result.get("files"), result["status"]
        if status not in FINISHED or files is None:
            return False
        needed = {CURVE, ESTIMATE} if self.job.config["save_estimate"] else {CURVE}
        complete = status == "diverged" or needed <= files.keys()
        return complete and all(checksum(self.path / name) == known for name, known in files.items())

    def _protect_inputs(self) -> None:
        """Refuse if a setting names a file that this run would write, such as model=out/model.ckpt."""
        ours = [(self.path / name).resolve() for name in (*RUN_FILES, "tables", "wandb")]
        for key, value in self.job.settings.items():
            if isinstance(value, str) and (key == "model" or key.endswith("path") or "." in value):
                clash = any(map(Path(value).resolve().is_relative_to, ours))
                require(not clash, f"{key}={value} is an input, and this run would replace it: change out=")

    def _require_room(self) -> None:
        for folder in (self.path, self.path / ".hydra", self.path / "tables"):
            check_writable(folder)
        for path in (self.path / name for name in RUN_FILES):
            require(not path.is_dir(), f"{path} is a folder: choose another out=")

    def _clear_drafts(self) -> None:
        """We hold the lock, so any draft of a run file is abandoned, whichever machine wrote it."""
        for name in (*RUN_FILES, RECORD, "tables/*.csv"):
            file = self.path / name
            self._remove(file.parent.glob(f"{DRAFT}*-{file.name}"))
        clear_drafts(self.path)

    def _clear(self, result: dict[str, Any]) -> None:
        """Remove the earlier run's own files, and none that the user has put beside them."""
        listed = result["files"] if isinstance(result.get("files"), dict) else {}
        tables = [path for path in self.path.glob("tables/*") if f"tables/{path.name}" in listed]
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
    """A folder's `record`. It is in job.json and in result.json, so one damaged file loses no run."""
    copies = read_json(folder / RECORD), read_json(folder / RESULT).get("job")
    return next(filter(_is_record, copies), None) or {}


def _is_record(copy: Any) -> bool:
    match copy:
        case {"identity": {"config": dict(), "content": dict()}, "wandb_id": str(), "private": bool()}:
            return True
    return False


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def differences(then: dict[str, Any], now: dict[str, Any]) -> str:
    """How two identities differ; empty if they agree. Changed data or code show only if no key changed."""
    was, config = deciding(then.get("config", {})), deciding(now["config"])
    if changed := _changed(was, config):
        parts = [f"{key} was {was.get(key, 'unset')}, now {config.get(key, 'unset')}" for key in changed]
    else:
        # Release 0.1.0 also recorded proxlab's own source, which no longer counts.
        content = {
            key: value
            for key, value in then.get("content", {}).items()
            if key.partition(".")[0] != "the source of proxlab"
        }
        parts = [f"{key} has changed" for key in _changed(content, now["content"])]
    return "; ".join(parts[:4]) + (f"; and {len(parts) - 4} more" if len(parts) > 4 else "")


def _changed(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The keys that differ, those that explain the most first: classes, then outer keys."""
    keys = [key for key in now | then if then.get(key, ...) != now.get(key, ...)]
    return sorted(keys, key=lambda key: (not key.endswith("_target_"), key.count(".")))
