"""proxlab-report."""

import logging
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString

from proxlab.cli import app
from proxlab.cli.command import in_one_line
from proxlab.cli.quoting import protect, quoted
from proxlab.errors import is_number, require
from proxlab.files import check_destination

USAGE = """\
Draw figures (PDF, PNG), tables (CSV, Markdown, LaTeX) and an index.html from run folders. Nothing is trained.

Examples:
  proxlab-report runs=outputs/demo                  # into outputs/demo/report
  proxlab-report runs=outputs out=figures overwrite=true
  proxlab-report solver=apgd,lpgd_taut lam=0.1 names.lpgd_taut=Ours size=5.5 style=ggplot

Keys:
  runs=DIR           searched for result.json, at any depth (default: outputs)
  out=DIR            where the report goes (default: report, inside runs)
  overwrite=true     replace an earlier report there
  KEY=A,B            only the runs with these values of a key of theirs: solver, lam, data.snr, status...
  x=KEY              plot the scores against this swept key (default: each key swept over 3 or more numbers)
  names.SOLVER=TEXT  a solver's name in figures and tables (default: its paper's)
  size=[W,H]         of every figure, in inches; size=W leaves the height free
  style=NAME         a matplotlib style, an .mplstyle file, or a list of them
"""
RUN_KEYS = (
    "experiment",
    "data",
    "solver",
    "trainer",
    "probes",
    "lam",
    "depth",
    "seed",
    "split",
    "model",
    "train",
    "status",
)
"""These, and the keys under them, choose runs."""
INCHES = (2, 40)


def task(choices: list[str], options: dict[str, Any]) -> None:
    require(isinstance(options["runs"], str), "runs= takes one folder")
    runs = Path(options["runs"]).expanduser()
    require(runs.is_dir(), f"runs={runs} is not a folder")
    out = Path(options["out"]).expanduser() if options["out"] else runs / "report"
    only, names, size = dict(map(_choice, choices)), _names(options["names"]), _size(options["size"])
    require(isinstance(options["x"], str | None), "x= takes one key, as in x=lam")
    styles = [str(style) for style in _listed(options["style"])]
    check_destination([out / "index.html"], overwrite=options["overwrite"])  # before the slow import

    from proxlab.report.page import Options, write_report

    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it warns of the dates in matplotlib's own fonts
    print(write_report(runs, out, options["overwrite"], Options(only, names, size, styles, options["x"])))


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _choice(text: str) -> tuple[str, list[Any]]:
    """The key and its values, read as `proxlab -m` reads them."""
    with in_one_line():
        [override] = OverridesParser.create().parse_overrides([protect(text, (), sweep=True)])
    key = override.key_or_group
    if not override.is_sweep_override():
        value = override.value()
        # A key that holds a list has a dot, as solver.lam_range has.
        return key, value if isinstance(value, list) and "." not in key else [value]
    require(override.is_discrete_sweep(), f"{text} must list its values, as in {key}=A,B")
    return key, [
        value.text if isinstance(value, QuotedString) else value for value in override.sweep_iterator()
    ]


def _names(names: Any) -> dict[str, str]:
    require(isinstance(names, dict | None), "names= takes a name for each solver, as in names.lpgd_taut=Ours")
    for solver, name in (names or {}).items():
        require(isinstance(name, str | int | float) and str(name).strip(), f"names.{solver}= takes some text")
    return {str(solver): str(name) for solver, name in (names or {}).items()}


def _size(size: Any) -> tuple[float, ...]:
    inches, (least, most) = _listed(size), INCHES
    sound = len(inches) <= 2 and all(is_number(length) and least <= length <= most for length in inches)
    require(sound, f"size={size} must be a width or [width,height], each from {least} to {most} inches")
    return tuple(inches)


def _as_text(argument: str) -> str:
    """A display name needs no `+`, and Hydra's grammar does not apply to it."""
    key, equals, value = argument.lstrip("+").partition("=")
    if not (key.startswith("names.") and equals):
        return argument
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return f"++{key}=" + quoted((value[1:-1] if is_quoted else value).replace("${", r"\${"))


def main(argv: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if argv is None else argv
    choices = [text for text in arguments if "=" in text and re.split("[.=]", text)[0] in RUN_KEYS]
    own = [_as_text(text) for text in arguments if text not in choices]
    app.run("report", partial(task, choices), usage=USAGE, paths=["runs", "out"], argv=own)
