"""`pairing` gives a solver a class of its own for a data set, however the two are chosen."""

from pathlib import Path

import pytest
import yaml

from proxlab.cli import run

FOR_SIGNALS, FOR_IMAGES = "proxlab.solvers.tv.admm.ADMM", "proxlab.solvers.tv.image_admm.ImageADMM"


def shown(lab, *words):
    run.main([*words, "--cfg", "job", "--resolve"])
    return lab.capfd.readouterr().out


def solver_of(lab, *words):
    return yaml.safe_load(shown(lab, *words))["solver"]["_target_"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("solver: admm\npairing: images_admm", FOR_IMAGES),
        ("defaults: [{solver: admm}, {pairing: images_admm}]", FOR_IMAGES),
        ("defaults: [config, {override solver: admm}, {override pairing: images_admm}]", FOR_IMAGES),
        ("solver: admm\ndata: images", FOR_IMAGES),
        ("solver: admm\ndata: images\npairing: null", FOR_SIGNALS),
    ],
)
def test_a_primary_config_chooses_it(lab, text, expected):
    Path("mine.yaml").write_text(text)
    assert solver_of(lab, "-cn", "mine") == expected


def test_data_that_a_stored_config_spells_out_are_paired_with_a_new_solver(lab):
    Path("stored.yaml").write_text(shown(lab, "data=images", "solver=apgd"))
    assert solver_of(lab, "-cn", "stored", "solver=admm") == FOR_IMAGES
    assert solver_of(lab, "-cn", "stored", "solver=exact").endswith(".Exact")
    assert solver_of(lab, "-cn", "stored", "solver=admm", "~pairing") == FOR_SIGNALS
    assert solver_of(lab, "-cn", "stored").endswith(".ProximalGradient")


def test_it_gives_its_keys_to_a_users_own_class(lab):
    Path("mine.yaml").write_text("solver: {_target_: mine.Solver}\npairing: images_admm")
    solver = yaml.safe_load(shown(lab, "-cn", "mine"))["solver"]
    assert solver["_target_"] == "mine.Solver" and solver["inner_depth"] == 1


def test_a_mistyped_name_is_refused(lab):
    Path("mine.yaml").write_text("pairing: image_admm")
    for words in ["pairing=image_admm"], ["-m", "pairing=images_admm,image_admm"], ["-cn", "mine"]:
        assert "pairing=image_admm is not one of htc_tv, images_admm, " in lab.refuses(words)
    for word in "pairing=null", "solver=3", "experiment=true":
        assert f"{word} must name a config file" in lab.refuses(word)
    assert not Path("run").exists()
