"""Which jobs count as the same: across devices, releases and moved classes."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from proxlab import settings
from proxlab.cli.command import Command, Parser
from proxlab.ops.radon import Radon
from proxlab.problems.tomography import Tomography
from proxlab.runner.folder import differences
from proxlab.runner.job.identity import identity
from proxlab.runner.spec import deciding, settings_of

LEARNED = "solver=learned_shrink"
FIRST_RELEASE = json.loads(Path(__file__).with_name("settings-0.1.0.json").read_text())


def edit_record(folder, edit):
    for name in ("result.json", ".hydra/job.json"):
        content = json.loads((folder / name).read_text())
        edit(content.get("job", content)["identity"])
        (folder / name).write_text(json.dumps(content))


def half_finish(lab, *words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOY_KILL", "epoch 3")
        lab(*words, code=1)
    lab.forget()


def group_of(text):
    return next((group for group in ("data", "solver") if text.startswith(group)), None)


def shape(flat):
    """The keys that decide a job, and the classes that it names."""
    return {value if key.endswith("_target_") else key for key, value in deciding(flat).items()}


def test_every_shipped_choice_is_the_job_that_it_was_in_the_first_release():
    """If this fails, a new key needs its line in `settings.ADDED`, or a moved class in `settings.MOVED`."""
    command = Command("config", Parser("").parse_intermixed_args([]), [])
    changes = {}
    for choice, then in FIRST_RELEASE.items():
        config = OmegaConf.masked_copy(
            command.compose([choice]), [*command.keys - {"defaults"}, "data", "solver", "trainer"]
        )
        now = settings_of(OmegaConf.to_container(config, resolve=True))
        now = {key: value for key, value in now.items() if group_of(key) == group_of(choice)}
        # The one new key whose default is new too: runner/job/layers.py drops it for a stored run.
        changes[choice] = (shape(now) ^ shape(then)) - {"solver.layers"}
    assert {choice: keys for choice, keys in changes.items() if keys} == {}


def test_a_sweep_of_the_first_release_is_skipped_or_resumed(lab):
    sweep = ["-m", "solver=pgd,learned_shrink", "depth=3"]
    half_finish(lab, sweep)
    own_source = {"the source of proxlab": "0" * 24, "the source of proxlab.ops.tv.prox": "1" * 24}
    for folder in Path("run").iterdir():
        edit_record(folder, lambda identity: identity["content"].update(own_source))
    assert "1 done (skipped), 1 done" in lab(sweep).out
    assert "epoch 0" not in lab.journal() and "epoch 3" in lab.journal()


def test_the_users_source_counts_and_proxlabs_does_not(lab):
    lab()
    assert lab.result()["job"]["identity"]["content"].keys() == {"the input data", "the source of toys"}


def test_a_raised_results_version_refuses_the_runs_of_that_class_and_its_subclasses_alone(lab, monkeypatch):
    sweep = ["-m", "solver=shrink,apgd", "depth=1"]
    lab(sweep)
    monkeypatch.setenv("TOY_RAISE_VERSION", "ProximalGradient")
    ended = lab(sweep, code=1)
    assert "the version of solver has changed" in ended.out and "1 done (skipped), 1 failed" in ended.out


def test_only_large_scans_of_the_first_release_are_other_jobs_now():
    job = SimpleNamespace(model=None, settings={})
    then = {"config": {}, "content": {"the input data": "same"}}

    def changes(size, views):
        radon = Radon.standard(size, views)
        return differences(then, identity(job, "same", Tomography(radon, torch.ones(1, views, radon.bins))))

    assert changes(128, 30) == changes(128, 360) == changes(362, 30) == ""
    assert changes(256, 60) == changes(362, 1000) == "the way that proxlab solves these data has changed"


def test_new_keys_at_their_old_value_and_moved_classes_change_no_job(monkeypatch):
    monkeypatch.setitem(settings.MOVED, "old", "new")
    monkeypatch.setitem(settings.ADDED, "new.Scans", {"arc": 180})
    then = {"config": {"data._target_": "old.Scans"}, "content": {}}

    def against(**data):
        return differences(then, {"config": settings.flatten({"data": data}), "content": {}})

    assert against(_target_="new.Scans", arc=180) == ""
    assert against(_target_="new.Scans", arc=120) == "data.arc was unset, now 120"
    assert "data.arc was unset" in against(_target_="mine.Scans", arc=180)


@pytest.mark.parametrize("sweep", [[], ["-m"]])
def test_a_job_resumes_on_another_trainer_and_gains_its_estimate_without_training_again(lab, sweep):
    job = [*sweep, LEARNED]
    half_finish(lab, job)
    lab(job, "trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=1" if sweep else "trainer.devices=2")
    assert "epoch 0" not in lab.journal() and "epoch 3" in lab.journal()
    [result] = Path("run").rglob("result.json")
    curve = lab.curve(result.parent)
    lab.forget()
    lab(job, "trainer=cpu", "save_estimate=true")
    assert "epoch 3" not in lab.journal() and lab.curve(result.parent) == curve
    assert lab.result(result.parent)["training"] == {"epochs": 4}
    assert np.load(result.with_name("estimate.npy")).shape == (7, 4)
    assert "skipped" in lab(job).out and result.with_name("estimate.npy").exists()


def test_a_trainer_option_that_changes_the_result_is_another_job(lab):
    lab(LEARNED)
    assert "trainer.max_epochs was unset, now 2" in lab.refuses(LEARNED, "+trainer.max_epochs=2")


def test_a_sweep_over_trainers_keeps_a_folder_for_each(lab):
    lab("-m", "trainer=cpu")
    assert "1 done, 1 done (skipped)" in lab("-m", "trainer=default,cpu").out
    assert {name: result["config"]["trainer"]["accelerator"] for name, result in lab.results().items()} == {
        "data=signals,solver=shrink,trainer=cpu": "cpu",
        "data=signals,solver=shrink,trainer=default": "auto",
    }
