"""The commands and code of the docs work. Those in `text` blocks take hours, so are only planned."""

import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import nibabel
import numpy as np
import pytest

from proxlab import load
from proxlab.cli.command import Command, Parser
from proxlab.cli.grid import read_grid
from proxlab.cli.jobs import PATHS
from proxlab.cli.plan import plan
from proxlab.data.imaging.ellipses import Ellipses

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
BASELINES = ROOT / "docs/baselines.md"
PROGRAMS = entry_points(group="console_scripts")
SPARING = {"test": ["--dry-run"], "demo": ["OVERRIDES=solver.training.evaluations=10"]}
"""The tests are running already. The demo trains briefly, and the README's next sweep in full."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(*texts):
    lines = "".join(texts).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def pages_with(language):
    """Those whose blocks stand alone."""
    pages = [page for page in PAGES if page != TUTORIAL and blocks(page, language)]
    marked = [pytest.param(page, marks=[pytest.mark.deepinv] * (page == BASELINES)) for page in pages]
    return pytest.mark.parametrize("page", marked, ids=lambda page: page.name)


def make(*words):
    """In the environment that is running, which is installed already."""
    command = ["make", f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.installed", *words]
    subprocess.run(command, check=True)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """An empty folder that looks like a checkout, with a user's scan and sinogram in it."""
    for name in ("Makefile", "make", "examples", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).symlink_to(ROOT / name)
    scan = nibabel.Nifti1Image(np.random.default_rng(0).normal(100, 1, (4, 4, 2, 60)), np.eye(4))
    scan.header.set_zooms((1, 1, 1, 2))
    scan.to_filename(tmp_path / "scan.nii.gz")
    np.save(tmp_path / "sinogram.npy", Ellipses(size=48, n_val=1, n_test=1).splits.test.problem.x[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    return tmp_path


def run_shell(block):
    for program, *words in commands(block):
        if program == "make":
            make(*words, *SPARING.get(words[0], []))
        elif program != "source":
            PROGRAMS[program].load()(words)
        assert all(Path(word[4:]).exists() for word in words if word.startswith("out="))


@pages_with("sh")
def test_shell_commands_run_and_leave_their_output(page, clone):
    for block in blocks(page, "sh"):
        run_shell(block)
    if page.name == "README.md":
        assert (clone / "outputs/demo/report/demo_convergence.pdf").exists()


@pages_with("python")
def test_python_runs(page, clone):
    for block in blocks(page, "python"):
        exec(block, names := {})
        assert any(getattr(value, "__module__", "").startswith("proxlab") for value in names.values())


def test_the_tutorial_runs_in_order_and_finds_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = TUTORIAL.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
        if language == "sh":
            run_shell(block)
        else:
            exec(block, names)
    lams, runs = names["lams"], names["runs"].set_index("solver")
    best = lams.lam[lams["validation.error"].idxmin()]
    assert lams.lam.min() < best < lams.lam.max() and set(runs.lam) == {best}
    assert runs["metrics.gap"].idxmin() == "lpgd_taut" and runs.loc["admm", "tuned.penalty"] > 0
    estimate = load(Path(runs.folder["lpgd_taut"], "model.ckpt"))(names["x"][150:])
    np.testing.assert_allclose(names["estimate"], estimate, atol=1e-9)
    figures = re.findall(r"`(outputs/\S+\.pdf)`", text)
    assert figures and all(Path(figure).exists() for figure in figures)


@pytest.mark.parametrize(
    "words", [w for p in PAGES for w in commands(*blocks(p, "text")) if w[0] == "proxlab"], ids=" ".join
)
def test_long_commands_make_valid_jobs(words, clone):
    command = Command("config", Parser("", sweeps=True).parse_intermixed_args(words[1:]), PATHS)
    jobs, _, _ = plan(command, read_grid(command))
    assert jobs and all(job.check() is None for job in jobs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text(encoding="utf-8")
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
    assert set(re.findall(r"`make ([\w-]+)", text)) <= set(re.findall(r"^([\w-]+):", rules, re.M))
    for target, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
