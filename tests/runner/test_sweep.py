"""Sweeps: every job ends with a result or a reason, and equals the same job alone."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxlab.cli.command import Command, Parser
from proxlab.cli.folders import folder_names
from proxlab.cli.grid import read_grid
from proxlab.cli.plan import plan
from proxlab.runner.sweep import worker

PARALLEL = ["-m", "solver=learned_shrink", "seed=0,1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def planned(*words):
    arguments = Parser("", sweeps=True).parse_intermixed_args(words)
    command = Command("config", arguments, ["out", "model"])
    return plan(command, read_grid(command))


def statuses(lab):
    return sorted(result["status"] for result in lab.results().values())


def test_no_failure_ends_the_sweep_and_the_table_gives_each_cause(lab):
    ended = lab("-m", "solver.fault=kill,raise,blow_up,null", "lam=0.1,-1", code=1)
    rows = {" ".join(line.split()[:2]): " ".join(line.split()[2:]) for line in ended.out.splitlines()[1:9]}
    assert rows["solver.fault=kill lam=0.1"].startswith("failed killed by SIGKILL")
    assert rows["solver.fault=raise lam=0.1"] == "failed ZeroDivisionError: a bug in the solver"
    assert rows["solver.fault=blow_up lam=0.1"] == "diverged the objective is not finite at step 3"
    assert rows["solver.fault=null lam=0.1"].startswith("done objective")
    assert rows["solver.fault=null lam=-1"] == "failed lam=-1 must be a positive number"
    assert statuses(lab) == ["diverged", "done", *["failed"] * 6]
    assert "6 of 8 jobs did not finish" in ended.err and "[8/8]" in ended.err


def test_a_refusal_fails_its_job_alone_and_a_divergence_fails_nothing(lab):
    assert "cannot serve" in lab("-m", "solver=halving,shrink", code=1).out
    assert statuses(lab) == ["done", "failed"]
    lab("-m", "solver.fault=blow_up,null", "out=diverging")


def test_a_job_gives_the_same_curve_alone_and_after_one_that_changed_global_state(lab):
    lab("solver=learned_shrink", "out=alone")
    lab("solver=learned_shrink", "seed=1", "out=other")
    lab("-m", "solver=learned_shrink", "solver.fault=leak,null")
    inside = lab.curve("run/data=signals,solver.fault=null,solver=learned_shrink")
    assert inside == lab.curve("alone") != lab.curve("other")


def test_jobs_that_differ_in_solver_or_depth_load_their_data_once(lab):
    lab("-m", "solver=shrink,pgd", "depth=1,2", "lam=0.1,0.2")
    assert lab.journal().count("load") == 2
    assert len({result["data"]["fingerprint"] for result in lab.results().values()}) == 2
    logs = [path.read_text() for path in Path("run").glob("*/run.log")]
    assert sum("Certified" in log for log in logs) == 2


def test_a_sweep_that_grows_or_is_reordered_runs_only_its_new_jobs(lab):
    lab("-m", "depth=1,2", "lam=0.1")
    before = lab.snapshot()
    assert "2 done (skipped)" in lab("-m", "lam=0.10", "depth=2,1,2").out
    assert "4 done, 2 done (skipped)" in lab("-m", "lam=0.1", "seed=1,0", "depth=3,2,1").out
    assert before.items() <= lab.snapshot().items() and len(lab.results()) == 6


def test_a_stale_job_in_a_sweep_is_refused_and_keeps_its_files(lab):
    np.save("x.npy", np.eye(23, 4))
    lab("-m", "depth=1", "data.path=x.npy")
    before = lab.snapshot()
    np.save("x.npy", 2 * np.eye(23, 4))
    assert "the input data has changed" in lab("-m", "depth=1,2", "data.path=x.npy", code=1).out
    assert before.items() <= lab.snapshot().items() and statuses(lab) == ["done", "done"]


def test_two_launches_in_one_second_get_two_folders():
    assert len({planned("solver=pgd")[1].out for _ in range(3)}) == 3


def test_an_experiment_is_a_grid_that_the_command_line_narrows(lab):
    Path("mine/experiment").mkdir(parents=True)
    grid = "# @package _global_\nseed: 7\n"
    grid += "hydra: {sweeper: {params: {solver: 'pgd,apgd', lam: '0.1,0.8'}}}\n"
    Path("mine/experiment/grid.yaml").write_text(grid)
    for words in (["-m", "experiment=grid"], ["+experiment=grid"]):
        jobs, launch, _ = planned("--config-dir", "mine", *words, "lam=0.3")
        assert [(job.names["solver"], job.config["data"]["lam"], job.config["seed"]) for job in jobs] == [
            ("pgd", 0.3, 7),
            ("apgd", 0.3, 7),
        ]
        assert launch.sweep and jobs[0].folder.name == "experiment=grid,lam=0.3,solver=pgd"
    Path("mine/experiment/grid.yaml").write_text(grid + "sede: 3\n")
    assert "unknown key sede" in lab.refuses(
        "--config-dir", "mine", "experiment=grid", "data=simulated", "solver=pgd"
    )


def test_a_sweep_composes_each_job_as_a_single_run_would():
    words = ["data.seed=3", "+trainer.max_epochs=2", "~solver.start", "out=x"]
    jobs, _, _ = planned("-m", "solver=pgd,lpgd_taut", "depth=2,3", *words)
    [alone], _, _ = planned("solver=lpgd_taut", "depth=3", *words)
    assert jobs[3].settings == alone.settings != jobs[2].settings


def test_a_key_applies_to_the_jobs_that_have_it():
    jobs, _, _ = planned("-m", "solver=fbp,ffpn", "data=ellipses", "solver.training.epochs=1,2")
    assert [(job.label, job.settings.get("solver.training.epochs")) for job in jobs] == [
        ("solver=fbp", None),
        ("solver=ffpn solver.training.epochs=1", 1),
        ("solver=ffpn solver.training.epochs=2", 2),
    ]


@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True), st.text(max_size=300))
def test_folder_names_are_plain_and_distinct(values, padding):
    names = folder_names([[f"data.path='{padding}{value}'", "lam=0.1"] for value in values])
    assert names[0] != names[1]
    assert all(name.isascii() and "/" not in name and len(name) < 200 for name in names)


@given(st.integers(0, 40), st.integers(0, 300))
def test_a_folders_name_shows_all_that_varies(constants, length):
    fixed = [f"data.option{index}={index}" for index in range(constants)]
    grid = [(site, seed) for site in ("york", "bath") for seed in (0, 1)]
    jobs = [[*fixed, f"data.path=/{'x' * length}/{site}/scans.npz", f"seed={seed}"] for site, seed in grid]
    for (site, seed), name in zip(grid, folder_names(jobs), strict=True):
        assert f"data.path={site}_scans.npz,seed={seed}-" in name


def test_a_long_value_that_varies_crowds_out_no_other_key():
    names = folder_names([[f"data.path={letter * 300}", f"seed={letter}"] for letter in "ab"])
    assert ",seed=a-" in names[0] and ",seed=b-" in names[1]


def test_parallel_jobs_survive_a_killed_worker_and_a_ctrl_c_and_equal_serial_ones(lab):
    lab(PARALLEL[:3], "out=serial")
    lab.forget()
    gate = lab.hold_at("epoch 2")
    process = lab.start(PARALLEL)
    lab.until(lambda: lab.journal().count("epoch 2") == 2)
    workers = [p for p in psutil.Process(process.pid).children() if "popen_loky" in " ".join(p.cmdline())]
    workers[0].kill()
    lab.until(lambda: lab.journal().count("epoch 2") == 4)
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate()
    assert process.returncode == 130 and "Traceback" not in err, err
    assert out.count("stopped by") == 2 and out.count("never started") == 1
    assert statuses(lab) == ["interrupted"] * 2

    gate.unlink()
    process = lab.start(PARALLEL)
    assert "3 done" in process.communicate()[0] and process.returncode == 0
    assert lab.journal().count("epoch 0") == 3
    for name, result in lab.results().items():
        assert lab.curve(f"run/{name}") == lab.curve(f"serial/{name}")
        assert result["environment"]["threads"] <= max(os.cpu_count() // 2, 1)


def test_each_worker_takes_another_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    assert [worker.take_gpu.__wrapped__(tmp_path) for _ in range(3)] == ["4", "7", "4"]


def test_ddp_trains_on_two_processes_and_counts_each_test_sample_once(lab):
    ddp = "solver=learned_shrink trainer=ddp trainer.accelerator=cpu trainer.devices=2 save_estimate=true"
    two_threads = os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}  # so one for each process
    assert lab.start(*ddp.split(), env=two_threads).wait() == 0
    lab("solver=learned_shrink", "train=false", "model=run/model.ckpt", "out=evaluated")
    lab("solver=learned_shrink", "train=false", "out=untrained")
    assert "unloading Python" not in lab.journal() and lab.journal().count("threads: 1") == 2
    assert lab.journal().count("epoch 3") == 2 and lab.result()["data"]["n_test"] == 7
    assert lab.curve() == lab.curve("evaluated") != lab.curve("untrained")
    assert len(lab.history()) == 4 * 2


def test_training_that_diverges_in_a_ddp_process_is_a_result(lab):
    ddp = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.devices=1"]
    lab("solver=learned_shrink", "solver.training.diverge=true", ddp, code=1)
    assert (lab.result()["status"], lab.result()["error"]) == ("diverged", "the loss is NaN")
    assert "ProcessRaisedException" in Path("run/run.log").read_text()


@pytest.mark.gpu
@pytest.mark.parametrize("trainer", ["gpu", "ddp"])
def test_a_gpu_run_agrees_with_the_cpu(lab, trainer):
    network = ["data=simulated", "solver=lpgd_taut", "depth=2", "solver.training.evaluations=5"]
    lab(network, f"trainer={trainer}")
    lab(network, "trainer=cpu", "out=cpu")
    assert lab.result()["environment"]["gpu"] and lab.result()["peak_memory"] > 0
    assert lab.curve()["gap"] == pytest.approx(lab.curve("cpu")["gap"], rel=1e-6)
