"""Upload finished runs to wandb's server, and save the dashboard there."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from proxlab.errors import InputError, require
from proxlab.runner.folder import RESULT, read_record
from proxlab.runner.tracking.run import UNSENT, connect, import_wandb

BATCH = 200
"""Runs for each call of `wandb sync`, to keep its command line short."""


def sync(root: Path) -> int:
    """Upload and count the runs under `root` that the server lacks. A running job is left for later."""
    require(root.is_dir(), f"{root} is not a folder")
    runs = [run for run in unsynced(root) if _is_of_an_ended_job(run)]
    if runs:
        connect()
    for start in range(0, len(runs), BATCH):
        batch = map(str, runs[start : start + BATCH])
        command = [sys.executable, "-m", "wandb", "sync", "--include-online", *batch]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=False)
    left = set(runs) & set(unsynced(root))  # wandb's exit code does not tell
    if left:
        raise ConnectionError(f"{len(left)} of {len(runs)} runs were not uploaded")
    return len(runs)


def _is_of_an_ended_job(run: Path) -> bool:
    """Another program's wandb runs may lie under the same folder, and are not ours to upload."""
    folder = run.parents[2]  # folder/wandb/offline-run-DATE-ID/run-ID.wandb
    return (folder / RESULT).exists() and run.stem == f"run-{read_record(folder).get('wandb_id')}"


def unsynced(root: Path) -> list[Path]:
    """Offline runs, and online ones that were cut off. wandb itself marks those that it has synced since."""
    return [
        run
        for run in sorted(root.absolute().glob("**/wandb/*run-*/run-*.wandb"))
        if run.parent.name.startswith("offline-") or run.with_name(UNSENT).exists()
        if not run.with_suffix(".wandb.synced").exists()
    ]


def save_dashboard(project: str, entity: str | None) -> str:
    """Return its address."""
    connect()
    try:
        workspace = import_module("proxlab.runner.tracking.dashboard").workspace
    except ModuleNotFoundError as error:
        raise InputError("the dashboard needs `pip install wandb-workspaces`") from error
    return workspace(entity or import_wandb().Api().default_entity, project).save().url
