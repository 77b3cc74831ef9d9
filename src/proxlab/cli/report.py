"""proxlab-report."""

from pathlib import Path
from typing import Any

from proxlab.cli import app
from proxlab.errors import require
from proxlab.files import check_destination

USAGE = """\
Draw figures (PDF, PNG), tables (CSV, Markdown, LaTeX) and an index.html from run folders. Nothing is trained.

Examples:
  proxlab-report runs=outputs/demo                  # into outputs/demo/report
  proxlab-report runs=outputs out=figures overwrite=true

Keys:
  runs=DIR        searched for result.json, at any depth (default: outputs)
  out=DIR         where the report goes (default: report, inside runs)
  overwrite=true  replace an earlier report there
"""


def task(options: dict[str, Any]) -> None:
    require(isinstance(options["runs"], str), "runs= takes one folder")
    runs = Path(options["runs"]).expanduser()
    require(runs.is_dir(), f"runs={runs} is not a folder")
    out = Path(options["out"]).expanduser() if options["out"] else runs / "report"
    check_destination([out / "index.html"], overwrite=options["overwrite"])  # before the slow import

    from proxlab.report.page import write_report

    print(write_report(runs, out, options["overwrite"]))


def main(argv: list[str] | None = None) -> None:
    app.run("report", task, usage=USAGE, paths=["runs", "out"], argv=argv)
