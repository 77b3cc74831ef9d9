"""hydra/sweeper=optuna."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from proxlab.cli.run import main
from proxlab.errors import InputError
from proxlab.runner.spec import Outcome
from proxlab.runner.sweep.goal import Goal
from proxlab.runner.sweep.space import Interval

OPTUNA = ["-m", "hydra/sweeper=optuna"]
PENALTY = [
    *OPTUNA,
    "solver=admm",
    "depth=3",
    "solver.penalty=tag(log,interval(0.01,10))",
    "hydra.sweeper.sampler.n_startup_trials=2",
]


def trials(count):
    return f"hydra.sweeper.n_trials={count}"


def drawn(out="run"):
    return json.loads(Path(out, "study.json").read_text())["trials"]


def best(out="run"):
    return yaml.safe_load(Path(out, "optimization_results.yaml").read_text())


def test_a_study_grows_as_an_unbroken_one_does_and_its_last_line_scores_the_best_on_test_data(lab):
    lab(PENALTY, trials(2))
    first = {path: state for path, state in lab.snapshot().items() if path.parent != Path("run")}
    assert "another study (solver.penalty was tag" in lab.refuses(PENALTY, "solver.penalty=interval(1,2)")
    ended = lab(PENALTY, trials(4))
    assert "2 done (skipped), 2 done" in ended.out and first.items() <= lab.snapshot().items()
    results = lab.results().values()
    assert len(results) == 4 and all(result["metrics"] == {} for result in results)
    winner = min(results, key=lambda result: result["validation"]["gap"])
    assert best()["best_params"] == {"solver.penalty": winner["config"]["solver"]["penalty"]}

    process = lab.start(PENALTY, trials(4), "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "out=pool")
    assert process.wait() == 0, process.communicate()
    assert drawn("pool") == drawn() and best("pool") == best()

    lab(shlex.split(ended.out.splitlines()[-1])[1:], "out=final")
    final = lab.result("final")
    assert final["metrics"]["gap"] > 0 and final["validation"] == pytest.approx(winner["validation"])


def test_a_killed_study_finishes_the_trials_that_it_had_begun(lab):
    study = [*OPTUNA, "solver=learned_shrink", "solver.training.epochs=3", "lam=interval(0.1,0.9)", trials(2)]
    gate = lab.hold_at("epoch 2")
    process = lab.start(study)
    lab.until(lambda: "epoch 2" in lab.journal())
    assert "locked" in lab.refuses(study)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    begun = drawn()
    gate.unlink()
    lab(study)
    assert drawn() == begun and [result["status"] for result in lab.results().values()] == ["done"] * 2
    assert lab.journal().count("epoch 0") == 2
    assert best()["metric"] == "error"


def test_a_study_in_a_file_may_search_a_key_that_one_solver_lacks(lab):
    params = {"solver": "pgd,admm", "solver.penalty": "interval(1,2)", "depth": "int(interval(2,4))"}
    sweeper = {"n_trials": 1, "params": params}
    study = {"defaults": [{"override hydra/sweeper": "optuna"}], "hydra": {"sweeper": sweeper}}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    own = ["--config-dir", str(Path(__file__).parent / "own")]
    main([*own, "-cn", "study", "data=signals", "logger=none", "out=my study"])
    command = shlex.split(lab.capfd.readouterr().out.splitlines()[-1])
    main([*command[1:], "logger=none", "out=final"])
    [trial], final = lab.results("my study").values(), lab.result("final")
    assert final["config"]["solver"] == trial["config"]["solver"] and final["split"] == "test"


def test_trials_that_fail_or_diverge_neither_end_the_study_nor_win(lab):
    ended = lab(OPTUNA, "solver.fault=blow_up,kill,null", trials(10))
    assert sorted(result["status"] for result in lab.results().values()) == ["diverged", "done", "failed"]
    assert best()["best_params"] == {"solver.fault": None} and "Best of 10 trials" in ended.out
    ended = lab(OPTUNA, "solver.fault=blow_up,raise", trials(1), "out=none", code=1)
    assert "Best" not in ended.out and not Path("none/optimization_results.yaml").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["split=test"], "validation data alone: remove split=test"),
        (["split=val,test"], "validation data alone"),
        (["seed=0,1"], "the luckiest of seed=0,1"),
        (["data.seed=range(3)"], "give data.seed one value"),
        (["lam=0.1"], "nothing to search"),
        (["lam=interval(1,0.1)"], "the lower first"),
        (["lam=tag(log,interval(0,1))"], "above 0"),
        (["solver.penalti=interval(1,2)"], "unknown key solver.penalti"),
        (["hydra.sweeper.metric=gap"], "lams cannot be compared"),
        (["hydra.sweeper.metric=psnr", "hydra.sweeper.direction=minimize"], "the worst psnr"),
        (["hydra/sweeper/sampler=cmaes"], "tpe or random"),
        (["hydra.sweeper.storage=sqlite:///study.db"], "kept in out="),
        ([trials(0)], "from 1"),
        (["hydra/sweeper=basic"], "needs hydra/sweeper=optuna"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused_before_it_starts(lab, words, cause):
    assert cause in lab.refuses(OPTUNA, "lam=interval(0.1,1)", words)
    assert not Path("run").exists()


def test_files_of_the_same_names_are_not_replaced_unasked(lab):
    Path("run").mkdir()
    Path("run/study.json").write_text("mine")
    assert "study.json exists" in lab.refuses(PENALTY)
    assert Path("run/study.json").read_text() == "mine"


def test_the_goal_follows_from_the_scores_unless_the_user_names_one():
    tv = Outcome("done", metrics={"objective": 3.0, "gap": 1.0, "error": 2.0, "rank": 4.0})
    assert Goal(None, None, lam_varies=False).loss(tv) == 1
    assert Goal(None, None, lam_varies=True).loss(tv) == 2
    assert (
        Goal(None, None, lam_varies=False).loss(Outcome("done", metrics={"ssim": 0.5, "psnr": 30.0})) == -30
    )
    assert Goal("rank", "maximize", lam_varies=False).loss(tv) == -4
    with pytest.raises(InputError, match="no truth"):
        Goal(None, None, lam_varies=True).loss(Outcome("done", metrics={"objective": 3.0, "gap": 1.0}))
    with pytest.raises(InputError, match="metric=ssim is not one of objective, gap"):
        Goal("ssim", None, lam_varies=False).loss(tv)


@settings(derandomize=True)
@given(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6), st.floats(0, 1))
def test_a_rounded_draw_stays_in_its_interval_and_near_its_place(low, width, place):
    value = low + place * width
    rounded = float(Interval("x", low, low + width, log=False).override(value).removeprefix("x="))
    assert low <= rounded <= low + width and abs(rounded - value) <= 0.01 * width


def test_other_commands_do_not_import_optuna():
    code = "import sys, proxlab.cli.run as run; run.main(['--cfg', 'job']); sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
