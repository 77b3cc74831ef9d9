"""Installed outside the checkout, a sweep runs from any folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def call(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree, as a repository of its own."""
    clone = tmp_path / "repository"
    for folder in ("src", "conf"):
        shutil.copytree(
            CHECKOUT / folder, clone / folder, symlinks=True, ignore=shutil.ignore_patterns("__py*")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, clone)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Everything"]):
        call(*git, *step)
    return clone


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_sweep_runs_from_any_folder(repository, tmp_path, origin):
    commit = call("git", "-C", repository, "rev-parse", "HEAD").strip()
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", repository)  # by way of the sdist
        [source] = repository.glob("dist/*.whl")
    site, elsewhere = tmp_path / "site", tmp_path / "else where"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    call(sys.executable, "-m", "pip", "install", *offline, "--target", site, source)
    shutil.rmtree(repository)
    elsewhere.mkdir()
    (elsewhere / "torch.py").write_text("raise SystemExit('a stray file was imported')")

    options = {"cwd": elsewhere, "env": os.environ | {"PYTHONPATH": str(site)}}
    conf = call(sys.executable, "-c", "from proxlab.presets import CONF; print(CONF)", **options)
    assert Path(conf.strip()) == site.resolve() / "proxlab" / "conf"
    call(site / "bin" / "proxlab", "-m", "solver=ista,fista", "depth=20", "logger=none", **options)
    fista, ista = (json.loads(path.read_text()) for path in sorted(elsewhere.glob("outputs/*/*/result.json")))
    assert 0 < fista["metrics"]["gap"] < ista["metrics"]["gap"]
    assert ista["environment"]["commit"] == (commit if origin == "git" else None)
