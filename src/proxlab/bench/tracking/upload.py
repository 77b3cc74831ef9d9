"""`make sync` and `make dashboard`: the two commands that contact wandb's server."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from proxlab.bench.folder import RESULT
from proxlab.bench.tracking.run import connect, import_wandb
from proxlab.errors import InputError, require

BATCH = 200


def sync(root: Path) -> None:
    """Upload the runs under `root` that the server lacks. A job that is still running is left for later."""
    require(root.is_dir(), f"{root} is not a folder")
    runs = [run for run in unsynced(root) if (run.parents[2] / RESULT).exists()]
    if runs:
        connect()
    for start in range(0, len(runs), BATCH):
        batch = map(str, runs[start : start + BATCH])
        command = [sys.executable, "-m", "wandb", "sync", "--include-online", *batch]
        subprocess.run(command, stdin=subprocess.DEVNULL, check=False)
    left = set(runs) & set(unsynced(root))  # wandb's exit code does not tell
    require(not left, f"{len(left)} of {len(runs)} runs were not uploaded")
    print(f"Uploaded {len(runs)} runs from {root}")


def unsynced(root: Path) -> list[Path]:
    runs = sorted(root.absolute().glob("**/wandb/*run-*/run-*.wandb"))
    return [run for run in runs if not run.with_suffix(".wandb.synced").exists()]


def dashboard(project: str, entity: str | None) -> None:
    connect()
    try:
        workspace = import_module("proxlab.bench.tracking.dashboard").workspace
    except ModuleNotFoundError as error:
        raise InputError("the dashboard needs `pip install wandb-workspaces`") from error
    print(workspace(entity or import_wandb().Api().default_entity, project).save().url)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("sync").add_argument("folder", type=Path)
    view = commands.add_parser("dashboard")
    view.add_argument("project")
    view.add_argument("entity", nargs="?")
    arguments = parser.parse_args(argv)
    try:
        if arguments.command == "sync":
            sync(arguments.folder)
        else:
            dashboard(arguments.project, arguments.entity)
    except (InputError, import_wandb().Error) as error:
        sys.exit(f"{arguments.command}: error: {error}")


if __name__ == "__main__":
    main()
