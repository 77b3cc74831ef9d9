"""proxlab-report."""

from pathlib import Path
from typing import Any

from proxlab.cli import app
from proxlab.errors import require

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
    require(isinstance(options["overwrite"], bool), "overwrite= takes true or false")
    from proxlab.report.page import write_report

    runs = Path(options["runs"]).expanduser()
    out = Path(options["out"]).expanduser() if options["out"] else runs / "report"
    print(write_report(runs, out, options["overwrite"]))


def main(argv: list[str] | None = None) -> None:
    app.run("report", task, usage=USAGE, paths=["runs", "out"], argv=argv)
