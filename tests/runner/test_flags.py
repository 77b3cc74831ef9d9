"""Hydra's flags: --config-name, --info and shell completion."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from proxlab.cli import reconstruct, report, run

OWN = Path(__file__).parent / "own"
RELEASED = Path(__file__).parents[1] / "fixtures/format1"


def shown(lab, *words, program=run):
    program.main([*map(str, words), "--cfg", "job", "--resolve"])
    return yaml.safe_load(lab.capfd.readouterr().out)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ended = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert ended.returncode == 0 and not ended.stderr, ended
    return ended.stdout


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [config, {override solver: admm}, _self_]\nlam: 0.3\nsolver: {start: zero}",
        "defaults: [{solver: admm}]\nlam: 0.3\nsolver: {start: zero}",
        "defaults: [base]\nsolver: {start: zero}",
    ],
)
def test_an_own_primary_config_needs_only_what_differs(lab, text):
    Path("mine").mkdir()
    Path("mine/base.yaml").write_text("defaults: [{override /solver: admm}]\nlam: 0.3")
    Path("mine/paper.yaml").write_text(text)
    expected = shown(lab, "solver=admm", "solver.start=zero", "lam=0.3", "depth=7")
    assert shown(lab, "--config-dir", "mine", "--config-name", "paper", "depth=7") == expected
    assert shown(lab, "-cp", "mine", "-cn", "paper.yaml", "depth=7") == expected


def test_every_program_takes_a_primary_config_by_its_path(lab):
    Path("mine.yaml").write_text("solver: admm\nlam: 0.3")
    assert shown(lab, "-cn", "mine.yaml") == shown(lab, "solver=admm", "lam=0.3")
    Path("scan.yaml").write_text("sinogram: scan.npy\nout: image.npy\nsize: 64")
    typed = shown(lab, "sinogram=scan.npy", "out=image.npy", "size=64", program=reconstruct)
    assert shown(lab, "-cn", "scan", program=reconstruct) == typed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("lamb: 1", "did you mean lam"),
        ("[1]", "keys and values"),
        ("3", "keys and values"),
        ("a: [", "line"),
    ],
)
def test_a_bad_primary_config_is_refused(lab, text, cause):
    if text:
        Path("mine.yaml").write_text(text)
    assert cause in lab.refuses("-cn", "mine")


def test_a_stored_config_repeats_its_run_elsewhere_and_offline(lab):
    lab("lam=0.3", "seed=2", "overwrite=true")
    stored = Path("run/.hydra/config.yaml")
    stored.write_text(stored.read_text().replace("mode: disabled", "mode: online"))
    assert shown(lab, "-cn", stored)["logger"]["mode"] is None
    before = lab.snapshot()
    run.main(["-cd", str(OWN), "-cp", "run/.hydra", "-cn", "config", "logger=none"])
    [again] = Path("outputs").iterdir()
    assert lab.curve(again) == lab.curve() and lab.result(again)["names"] == lab.result()["names"]
    assert lab.snapshot() == before


def test_a_released_runs_config_takes_overrides(lab):
    stored = RELEASED / "admm/.hydra/config.yaml"
    config = shown(lab, "-cn", stored, "lam=0.7", "depth=9", "seed=5", "trainer=gpu")
    assert (config["data"]["lam"], config["solver"]["depth"], config["data"]["seed"]) == (0.7, 9, 5)
    assert config["solver"]["penalty"] == yaml.safe_load(stored.read_text())["solver"]["penalty"]
    assert config["trainer"]["accelerator"] == "cuda"
    assert (
        shown(lab, "-cn", stored, "solver=pgd", "depth=9")["solver"]
        == shown(lab, "solver=pgd", "depth=9")["solver"]
    )


def test_info_shows_what_hydra_composes(lab):
    text = shell("proxlab solver=admm --info && proxlab-report --info config")
    assert "solver: admm" in text and "JoblibLauncher" in text and "runs: outputs" in text
    assert "is not one of" in lab.refuses("solver=nothing", "--info")


def test_tab_completes_in_bash(lab):
    script = """eval "$(proxlab -sc install=bash)"
    COMP_LINE='proxlab solver=admm solver.pen' COMP_POINT=30 COMP_CWORD=2
    $(complete -p proxlab | grep -o 'hydra_[a-z_]*'); echo "${COMPREPLY[@]}" """
    assert shell(script).split() == ["solver.penalty="]


@pytest.mark.parametrize(
    ("program", "line", "offers"),
    [
        (run, "proxlab solver=ad", ["solver=admm"]),
        (run, "proxlab -m solver=admm,pgd 'lam=interval(0,1)' solver.pen", ["solver.penalty="]),
        (run, f"proxlab -cd {OWN} solver=shr", ["solver=shrink"]),
        (run, "proxlab hydra/sweeper=op", ["hydra/sweeper=optuna"]),
        (run, "proxlab model=./a", ["model=./a.ckpt"]),
        (run, "proxlab solver=nothing solver.", []),
        (run, "proxlab --config-dir ", []),
        (run, "proxlab --help 'la", []),
        (report, "proxlab-report ru", ["runs="]),
        (reconstruct, "proxlab-reconstruct da", ["dark=", "dataset="]),
    ],
)
def test_tab_offers_what_the_program_takes(lab, monkeypatch, program, line, offers):
    for name in ("a.ckpt", "a$(date)"):
        Path(name).touch()
    monkeypatch.setenv("COMP_LINE", line)
    program.main(["-sc", "query=bash"])
    out, err = lab.capfd.readouterr()
    assert (out.split(), err) == (offers, "")
