"""Every solver trains and is evaluated on every kind of data that it serves, as it would be on the CPU."""

import shutil

import h5py
import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from device_jobs import run_jobs
from hydra.utils import get_object
from PIL import Image

from proxlab.data.imaging.ellipses import Ellipses
from proxlab.presets import CONF
from proxlab.problems.tv import Regression
from proxlab.problems.tv2d import ImageRegression
from proxlab.result_file import HIGHER_IS_BETTER

SERIES = "data.n_series=10 data.n_frames=48"
SCANNER = "data.size=12 data.views=6"
PICTURES = "data.size=12 data.n_val=2 data.n_test=2"
TINY_DATA = {
    "arrays": "data.path={files}/arrays.npz",
    "bold": f"data.path={{files}}/bold {SERIES}",
    "bold_simulated": f"{SERIES} data.tr=2",
    "ct_images": f"data.path={{files}}/pictures {SCANNER}",
    "deblurring": f"{PICTURES} data.channels=3",
    "htc": "data.arc=1 data.n_val=1 data.n_test=1",
    "imaging": f"{PICTURES} data.operator._target_=device_jobs.smearing data.complex=true",
    "inpainting": PICTURES,
    "mri": PICTURES,
    "ellipses": f"{SCANNER} data.n_val=2 data.n_test=2",
    "mixed": f"{SCANNER} data.n_val=2 data.n_test=2",
    "images": "data.n=10 data.size=8",
    "lodopab": f"data.path={{files}}/lodopab {SCANNER} data.n_val=2 data.n_test=2",
    "simulated": "data.n=20 data.m=9",  # dual solvers need full column rank
    "ukbb": f"data.path={{files}}/ukbb {SERIES}",
}
"""A new data set that is not listed here runs with its defaults."""

TINY_SOLVER = {
    "inner_depth": 2,
    "width": 4,
    "widths": "[4,4]",
    "sigma": 0.03,
    "training.evaluations": 3,
    "training.signals": 12,
    "training.epochs": 1,
    "training.steps": 2,
    "training.batch_size": 2,
}
"""Each applies to the solvers that have that key."""


def node_of(group, name):
    """The YAML file's keys, with those of the file that it builds on."""
    node = yaml.safe_load((CONF / group / f"{name}.yaml").read_text(encoding="utf-8"))
    bases = [base for base in node.pop("defaults", ()) if base != "_self_"]
    return (node_of(group, bases[0]) if bases else {}) | pd.json_normalize(node).iloc[0].to_dict()


DATA, SOLVERS = (
    {path.stem: node_of(group, path.stem) for path in sorted((CONF / group).glob("*.yaml"))}
    for group in ("data", "solver")
)
POSES = {name: get_object(node["_target_"]).poses for name, node in DATA.items()}
BORROWED = [solver for solver, node in SOLVERS.items() if ".deepinv." in node["_target_"]]
COSTLY = {"ffpn_general", "mixed", "ffpn_htc", "htc"}
"""These meet only the partners that are listed below."""
PLAIN = [solver for solver, node in SOLVERS.items() if node.get("layers") == "plain"]
"""On signals, they differ from the other networks only past the seventh layer."""
PAIRS = [
    (solver, data)
    for solver, node in SOLVERS.items()
    for data in DATA
    if issubclass(POSES[data], get_object(node["_target_"]).serves)
    and (solver not in BORROWED or data in ("ellipses", "mri"))  # they cost more, and know no data set
    and not {solver, data} & COSTLY
    and solver not in PLAIN
]
PAIRS += [("admm", "images"), ("lpgd_lpgd", "images"), ("lpgd_lpgd_plain", "images")]  # through conf/pairing
PAIRS += [("ffpn_general", "mixed"), ("ffpn_general", "ellipses"), ("tv", "mixed")]
PAIRS += [("ffpn_htc", "htc")]
DEEP = ["lpgd_taut", "lista", "lista_analysis", "lpgd_dual", "lpgd_lpgd", *PLAIN]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A few samples in the layout of each data set that reads files."""
    root, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)
    np.savez(root / "arrays.npz", A=rng.normal(size=(9, 6)), x=rng.normal(size=(20, 9)))
    for person in range(1, 5):
        scan = nibabel.Nifti1Image((1000 + 10 * rng.normal(size=(3, 3, 2, 48))).astype("f4"), np.eye(4))
        scan.header["pixdim"][4] = 2
        scan.header.set_xyzt_units("mm", "sec")
        in_bids = root / f"bold/sub-{person}/func/sub-{person}_task-rest_bold.nii.gz"
        in_ukbb = root / f"ukbb/100000{person}_20227_2_0/fMRI/rfMRI.ica/filtered_func_data_clean.nii.gz"
        for path in in_bids, in_ukbb:
            path.parent.mkdir(parents=True)
            scan.to_filename(path)
    images = Ellipses(size=36, n_val=6, n_test=1).splits.val.truth.numpy()
    for patient, image in enumerate(images):
        (root / f"pictures/{patient}").mkdir(parents=True)
        Image.fromarray((255 * image).astype(np.uint8)).save(root / f"pictures/{patient}/slice.png")
    (root / "lodopab").mkdir()
    for part in "train", "validation", "test":
        with h5py.File(root / f"lodopab/ground_truth_{part}_000.hdf5", "w") as file:
            file["data"] = images
    return root


@pytest.fixture
def on_both(elsewhere, device, files, tmp_path):
    """Runs a tiny job on the CPU and on the device, checks that they agree, and gives the second."""

    def run(solver, data, *more):
        tiny = [f"solver.{key}={value}" for key, value in TINY_SOLVER.items() if key in SOLVERS[solver]]
        tiny += [word.format(files=files) for word in TINY_DATA.get(data, "").split()]
        overrides = [f"solver={solver}", f"data={data}", "depth=2", *tiny, *more]
        here, there = elsewhere(run_jobs, overrides, ["cpu", device], tmp_path)
        assert (here["error"], there["error"]) == (None, None)
        assert (here["environment"]["device"], there["environment"]["device"]) == ("cpu", device)
        assert set(here["curve"]) <= {"depth", "step", "step_size", *HIGHER_IS_BETTER}  # which reports rank
        if device == "standin":
            assert there["counts"]["operations"] > 0 == here["counts"]["operations"]
        elif solver in COSTLY:
            return there  # its training draws noise on the device, and CUDA's is not the CPU's

        # A real GPU sums in another order, and Muon's bfloat16 steps amplify that.
        # On the CPU alone, `mixed` trains through the Fourier projector.
        tolerance = 1e-4 if device == "standin" and data != "mixed" else 2e-2
        close = {"rtol": tolerance, "atol": tolerance * np.abs(here["estimate"]).max()}
        torch.testing.assert_close(there["estimate"], here["estimate"], **close)
        pd.testing.assert_frame_equal(there["curve"], here["curve"], rtol=tolerance)
        if (device, solver) != ("cuda", "tvs"):  # its optimum is so flat that rounding moves it
            assert there["tuned"] == pytest.approx(here["tuned"], rel=10 * tolerance)
        assert bool(there["logged"]) == ("training._target_" in SOLVERS[solver] and "train=false" not in more)
        pd.testing.assert_frame_equal(*map(_by_step, (there["logged"], here["logged"])), rtol=tolerance)
        return there

    return run


def _by_step(rows):
    return pd.DataFrame(sorted(rows, key=lambda row: (row["step"], sorted(row)))).drop(
        columns="seconds", errors="ignore"
    )


def test_no_solver_and_no_data_set_is_left_out():
    assert {solver for solver, _ in PAIRS} | {*DEEP} == SOLVERS.keys()
    assert {data for _, data in PAIRS} == DATA.keys()
    networks = {SOLVERS[solver]["_target_"] for solver in SOLVERS if "layers" in SOLVERS[solver]}
    assert {SOLVERS[solver]["_target_"] for solver in DEEP if solver not in PLAIN} == networks


@pytest.mark.parametrize(
    ("solver", "data"),
    [
        pytest.param(solver, data, marks=[pytest.mark.deepinv] * (solver in BORROWED))
        for solver, data in PAIRS
    ],
)
def test_a_job_gives_the_cpus_results(on_both, solver, data):
    on_cpu = on_both(solver, data)["environment"]["on_cpu"]
    if not issubclass(POSES[data], Regression):
        assert on_cpu == []
    elif POSES[data] is ImageRegression:
        by_solver = {"exact": ["regions"], "admm": [], "nested_admm": [], "lpgd_lpgd": []}
        assert on_cpu == by_solver.get(solver.removesuffix("_plain"), ["prox_tv2d"])
    elif solver == "exact":
        assert "active_set" in on_cpu
    elif solver in ("ista", "lista"):
        assert on_cpu == []


@pytest.mark.parametrize("solver", ["lpgd_lpgd", "lpgd_taut", "nested_admm"])
def test_volumes_are_solved_on_the_device(on_both, solver):
    assert on_both(solver, "images", "data.dims=3")["estimate"].shape == (5, 8, 8, 8)


@pytest.mark.parametrize("solver", ["fbp", "tv", "ffpn"])
def test_a_fan_beam_of_counted_photons_is_solved_on_the_device(on_both, solver):
    assert on_both(solver, "ellipses", "data.source_distance=2", "data.photons=1e4")["status"] == "done"


@pytest.mark.parametrize("solver", DEEP)
def test_deep_layers_run_on_the_device(on_both, solver):
    assert on_both(solver, "simulated", "depth=8")["curve"].depth.max() == 8


@pytest.mark.parametrize(
    "options",
    [
        "solver.projection=block",
        "solver.projection=cyclic_sweeps",
        "solver.projection=cyclic data.size=8 data.views=2",
        "solver.training.gradient=implicit solver.regulariser=lodopab",
    ],
)
def test_the_other_steps_of_the_published_network(on_both, options):
    on_both("ffpn_paper", "ellipses", *options.split())


def test_probes_and_a_saved_model_follow_a_job_on_the_device(on_both, device, tmp_path):
    probe = "+probes.inner._target_=proxlab.runner.tv_probes.inner_error"
    trained = on_both("lpgd_lpgd", "simulated", probe)
    assert "tables/inner.csv" in trained["files"]
    model = (tmp_path / device / "model.ckpt").rename(tmp_path / "model.ckpt")
    for folder in "cpu", device:
        shutil.rmtree(tmp_path / folder)
    restored = on_both("lpgd_lpgd", "simulated", f"model={model}", "train=false")
    torch.testing.assert_close(restored["estimate"], trained["estimate"])


def test_training_revisits_its_pool_and_goes_on_to_another_epoch(on_both):
    on_both(
        "ffpn",
        "ellipses",
        "solver.training.steps=17",
        "solver.training.epochs=2",
        "solver.training.lr=1e-5",
        "data.size=8",
        "data.views=4",
    )
