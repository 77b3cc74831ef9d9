"""What release 0.1.0 stored still opens, and gives what it gave."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from proxlab import InputError, load, settings
from proxlab.report.page import write_report
from proxlab.report.runs import find_runs
from proxlab.solvers import checkpoint, saved

STORED = Path(__file__).parents[1] / "fixtures" / "format1"
FINISHED = sorted(path.parent.name for path in STORED.glob("*/model.ckpt"))


def command_of(name):
    overrides = yaml.safe_load((STORED / name / ".hydra/overrides.yaml").read_text())
    return [override for override in overrides if not override.startswith("out=")]


def assert_estimate_is_stored_one(estimate, name):
    expected = np.load(STORED / name / "samples.npz")["estimate"]
    # Images are float32, and another processor rounds their sums differently.
    np.testing.assert_allclose(estimate, expected, rtol=0, atol=1e-4 if expected.dtype == "f4" else 1e-9)


@pytest.mark.parametrize("name", FINISHED)
def test_a_stored_model_gives_its_stored_outputs(name):
    x = np.load(STORED / name / "samples.npz")["x"]
    assert_estimate_is_stored_one(load(STORED / name / "model.ckpt")(x), name)


@pytest.mark.parametrize("name", ["lpgd_dual", "lpgd_taut_momentum", "ffpn", "admm", "condat_vu"])
def test_a_stored_model_is_evaluated_by_its_own_command(lab, name):
    lab(command_of(name), f"model={STORED / name / 'model.ckpt'}", "train=false")
    assert_estimate_is_stored_one(np.load("run/samples.npz")["estimate"], name)


@pytest.mark.parametrize("name", ["lpgd_taut_bold", "ffpn_lipschitz"])
def test_a_migrated_checkpoint_is_what_would_be_written_today(name):
    path = STORED / name / "model.ckpt"
    model, migrated = load(path), checkpoint.read(path)["proxlab"]
    assert torch.load(path)["proxlab"]["format"] == 1
    assert repr(sorted(migrated.items())) == repr(
        sorted(saved.describe(model.solver, model.template).items())
    )


def test_a_stored_half_run_is_no_model(lab):
    path = STORED / "interrupted" / "last.ckpt"
    with pytest.raises(InputError, match="unfinished training"):
        load(path)
    assert "unfinished training" in lab.refuses(command_of("interrupted"), f"model={path}", "train=false")


def test_one_row_moves_a_class_for_checkpoints_and_reports(monkeypatch):
    path = STORED / "lpgd_taut" / "model.ckpt"
    stored, model = torch.load(path)["proxlab"], load(path)
    classes = {
        stored["solver"]["class"]: type(model.solver),
        stored["problem"]["class"]: type(model.template),
        stored["problem"]["fields"]["operator"]["class"]: type(model.template.operator),
    }
    home = type(sys)("proxlab.solvers.elsewhere")
    monkeypatch.setitem(sys.modules, home.__name__, home)
    for old, kind in classes.items():
        monkeypatch.setattr(kind, "__module__", home.__name__)
        setattr(home, kind.__name__, kind)
        monkeypatch.setitem(settings.MOVED, old.rpartition(".")[0], home.__name__)
    assert repr(checkpoint.read(path)["proxlab"]).count(home.__name__) == 3
    moved = load(path)
    assert_estimate_is_stored_one(moved(np.load(path.with_name("samples.npz"))["x"]), "lpgd_taut")
    saved.restore(moved.solver, path, moved.template)
    [run], _ = find_runs(path.parent)
    assert run.config["solver._target_"] == "proxlab.solvers.elsewhere.LPGDTaut"


def test_every_stored_run_is_reported(tmp_path):
    runs, unreadable = find_runs(STORED)
    assert sorted(run.folder.name for run in runs if run.done) == FINISHED and not unreadable
    page = write_report(STORED, tmp_path).read_text()
    assert len(FINISHED) == 28 and all(run.name("solver") in page for run in runs)


def copy_to_run(lab, name):
    """A stored run, as if it had been made here. Its solver, untrained, is evaluated in `untrained`."""
    lab(command_of(name), "train=false", "out=untrained")
    shutil.copytree(STORED / name, "run")
    # Another processor may round the simulated data differently, and their fingerprint sees every bit.
    record = json.loads(Path("run/.hydra/job.json").read_text())
    record["identity"]["content"]["the input data"] = lab.result("untrained")["data"]["fingerprint"]
    Path("run/.hydra/job.json").write_text(json.dumps(record))


def test_a_run_at_a_former_default_is_skipped_until_tuning_is_asked_for(lab):
    copy_to_run(lab, "admm")
    ended = lab(command_of("admm"))
    assert "skipped" in ended.out and "solver.penalty=2.0" in ended.err
    assert not lab(command_of("admm"), "solver.penalty=2").err
    assert "solver.penalty was 2.0" in lab.refuses(command_of("admm"), "solver.penalty=null")
    assert "solver.penalty was 2.0" in lab.refuses(command_of("admm"), "save_estimate=true")
    lab(command_of("admm"), "overwrite=true")
    assert lab.result()["tuned"] == lab.result("untrained")["tuned"] != {}


def test_a_stored_half_run_is_resumed(lab):
    copy_to_run(lab, "interrupted")
    lab(command_of("interrupted"))
    assert "Resuming from last.ckpt" in Path("run/run.log").read_text()
    first_rung = "solver.stacks.1.0.wx"
    before, after = (
        torch.load(path)["state_dict"] for path in (STORED / "interrupted/last.ckpt", "run/model.ckpt")
    )
    assert before[first_rung].any() and torch.equal(before[first_rung], after[first_rung])
    assert lab.curve()["gap"][-1] < lab.curve("untrained")["gap"][-1]


def test_a_stored_network_keeps_its_plain_layers_until_it_is_replaced(lab):
    copy_to_run(lab, "lpgd_taut")
    ended = lab(command_of("lpgd_taut"))
    assert "skipped" in ended.out and "solver.layers=plain" in ended.err
    assert "skipped" in lab(command_of("lpgd_taut"), "solver.layers=plain").out
    assert "now adaptive" in lab.refuses(command_of("lpgd_taut"), "solver.layers=adaptive")
    lab(command_of("lpgd_taut"), "overwrite=true")
    assert lab.result()["config"]["solver"]["layers"] == "adaptive"
