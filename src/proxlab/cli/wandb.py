"""proxlab-wandb: the two commands that contact wandb's server."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from proxlab.cli.app import exit_on_error
from proxlab.cli.caches import writable_caches
from proxlab.runner.tracking.run import import_wandb
from proxlab.runner.tracking.upload import save_dashboard, sync


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Send runs or a dashboard to wandb, after `wandb login`.")
    commands = parser.add_subparsers(dest="command", required=True)
    upload = commands.add_parser("sync", help="upload the runs under DIR that have ended, each once")
    upload.add_argument("folder", metavar="DIR", type=Path)
    view = commands.add_parser("dashboard", help="save a workspace in the project NAME")
    view.add_argument("project", metavar="NAME")
    view.add_argument("entity", metavar="TEAM", nargs="?", help="default: your own")
    arguments = parser.parse_args(argv)
    with exit_on_error(), writable_caches():
        try:
            if arguments.command == "sync":
                print(f"Uploaded {sync(arguments.folder.expanduser())} runs from {arguments.folder}")
            else:
                print(save_dashboard(arguments.project, arguments.entity))
        except import_wandb().Error as error:
            raise ConnectionError(str(error)) from error
