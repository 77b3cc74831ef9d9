import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from torch import nn

from proxlab import InputError, fit, lam_max, load, presets, solve_tv
from proxlab.problems.tv import TVRegression
from proxlab.solvers.tv.pgd import LPGDTaut, ProximalGradient

RANDOM = np.random.default_rng(0)
A, X, NEW = RANDOM.normal(size=(8, 6)), RANDOM.normal(size=(60, 8)), RANDOM.normal(size=(40, 8))
QUICK = {"evaluations": 12, "signals": 80}
NETWORKS = ["lista", "lista_analysis", "lpgd_any_lam", "lpgd_dual", "lpgd_lpgd", "lpgd_one_lam", "lpgd_taut"]


class Noisy(LPGDTaut):
    """Its own weight starts at a value from all three global generators."""

    def __init__(self, **options):
        super().__init__(**options)
        self.gain = nn.Parameter(1 + 0.01 * (torch.rand(()) + np.random.rand() + random.random()))

    def estimate(self, problem, v):
        return self.gain * v


@pytest.fixture(scope="module")
def model():
    return fit(A, X, lam=0.2, depth=2, **QUICK)


def gap(u, mu):
    problem = TVRegression.of(A, NEW, mu)
    return float(
        (problem.objective(torch.as_tensor(u)) - problem.objective(solve_tv(A, problem.x, mu).u)).mean()
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_beats_its_algorithm_on_new_signals_and_survives_saving(name, tmp_path):
    options = {"inner_depth": np.int64(3)} if name == "lpgd_lpgd" else {}
    model = fit(A, X, lam=0.2, depth=2, solver=name, **QUICK, **options)
    problem, untrained = (
        model.template.with_data(torch.tensor(NEW)),
        type(model.solver)(**model.solver.options),
    )
    untrained.setup(problem)
    mu = 0.2 * lam_max(A, NEW)
    assert gap(model(NEW), mu) < gap(untrained(problem).detach(), mu)
    model.save(tmp_path / "new/model.ckpt")
    assert np.array_equal(load(tmp_path / "new/model.ckpt")(NEW), model(NEW))


@pytest.mark.parametrize("name", NETWORKS)
def test_the_defaults_are_the_command_lines(name):
    GlobalHydra.instance().clear()  # a command that an earlier test ran leaves its own
    with initialize_config_dir(str(presets.CONF), version_base=None):
        theirs = OmegaConf.to_container(compose("config", [f"solver={name}"]), resolve=True)
    ours = presets.resolved(presets.read("config") | {"solver": presets.read(f"solver/{name}")})
    assert ours == {key: theirs[key] for key in ours}


def test_lam_is_what_a_loaded_model_takes(model):
    with pytest.raises(InputError, match=r"trained for lam=0\.2, not 0\.1"):
        model(NEW, lam=0.1)
    shared = fit(A, X, lam=0.2, depth=1, lam_scale="dataset", lam_range=np.array([0.1, 0.5]), **QUICK)
    mu = shared.template.with_data(torch.tensor(NEW), lam=0.5).mu
    np.testing.assert_allclose(mu, 0.5 * lam_max(A, X).max())


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(2, 12), st.integers(1, 5), st.integers(2, 5), st.booleans(), st.booleans())
def test_every_form_of_the_same_numbers_gives_the_same_model(n, m, k, tensor, narrow):
    A32, x32 = A[:m, :k].astype("float32"), X[:n, :m].astype("float32")
    forms = [values if narrow else np.asfortranarray(values, "float64") for values in (A32, x32)]
    forms = [torch.tensor(values, requires_grad=True) for values in forms] if tensor else forms
    ours, plain = (fit(*pair, depth=1, evaluations=3, signals=9) for pair in (forms, (A32.tolist(), x32)))
    np.testing.assert_allclose(ours(NEW[:, :m]), plain(NEW[:, :m]), rtol=1e-8, atol=1e-10)
    assert type(ours(forms[1])) is type(forms[1]) and ours(forms[1]).dtype == forms[1].dtype


def test_the_model_keeps_none_of_the_callers_arrays_or_modes(model):
    with torch.inference_mode():
        own = torch.tensor(A)
        other = fit(own, torch.tensor(X), lam=0.2, depth=2, **QUICK)
        own *= 2
    assert np.array_equal(other(NEW), model(NEW)) and len(other.template) == 0


def test_an_own_network_is_seeded_and_the_global_generators_are_left_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    first, other = (fit(A, X, depth=2, solver=Noisy, seed=seed, **QUICK)(NEW) for seed in (0, 1))
    assert states() == before and not np.array_equal(first, other)
    network = Noisy(depth=2)  # which moves all three on
    assert np.array_equal(fit(A, X, depth=2, solver=Noisy, **QUICK)(NEW), first)
    gain = network.gain.item()
    assert fit(A, X, solver=network, **QUICK).solver.gain != gain == network.gain


def test_it_imports_no_framework_prints_nothing_and_writes_nothing(tmp_path):
    code = """
import sys, numpy, proxlab
proxlab.fit(numpy.eye(4), numpy.eye(4), depth=2, evaluations=3, signals=8)
assert not {"hydra", "omegaconf", "pytorch_lightning", "wandb"} & set(sys.modules)
"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


def test_saving_replaces_nothing_unasked(model, tmp_path):
    path = tmp_path / "model.ckpt"
    path.write_text("mine")
    for place, options, cause in [
        (path, {}, "exists"),
        (path, {"overwrite": "no"}, "must be True or False"),
        (path / "inside.ckpt", {}, "cannot write"),
        (tmp_path, {"overwrite": True}, "is a folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.save(place, **options)
    assert path.read_text() == "mine" and list(tmp_path.iterdir()) == [path]
    model.save(str(path), overwrite=True)
    assert np.array_equal(load(path)(NEW), model(NEW))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": X.T}, "x has shape"),
        ({"x": X[0]}, "2 signals or more"),
        ({"x": X * np.nan}, "NaN"),
        ({"A": 0 * A}, "A is zero"),
        ({"lam": 0}, "lam=0 must be"),
        ({"lam": np.full(60, 0.1)}, "must be a number"),
        ({"lam": np.nan}, "lam=nan"),
        ({"lam_scale": "both"}, "not one of signal, dataset"),
        ({"depth": 0}, "depth=0"),
        ({"depth": True}, "depth=True"),
        ({"seed": -1}, "seed=-1"),
        ({"evaluations": 1}, "evaluations=1"),
        ({"training": {}}, "takes no training="),
        ({"wieghts": "step"}, "'wieghts'"),
        ({"weights": "convolution"}, "does not fit"),
        ({"solver": "admm"}, "use one of lista, lista_analysis, .*, lpgd_taut, lpgd_taut_plain$"),
        ({"solver": ProximalGradient}, "not ProximalGradient"),
        ({"solver": LPGDTaut(depth=3)}, "the network has depth=3"),
        ({"solver": LPGDTaut(depth=1), "weights": "step"}, "give weights= to its constructor"),
    ],
)
def test_bad_input_is_refused_in_one_line(change, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        fit(**{"A": A, "x": X, "depth": 1} | change)
    assert "\n" not in str(refusal.value)
