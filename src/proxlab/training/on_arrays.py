"""`fit`: train a TV network on a user's arrays, as a run would, but with no Hydra, Lightning or files."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch

from proxlab import presets
from proxlab.errors import InputError, require, require_count, require_seed
from proxlab.files import plain
from proxlab.ops.linear import Dense
from proxlab.problems.splitting import hold_out, pose_signals, require_lam_scale
from proxlab.problems.tv import Regression, TVRegression
from proxlab.solvers.network import Network
from proxlab.solvers.saved import Model
from proxlab.training.rungs import Budget, RungTraining

BUDGET_KEYS = ("evaluations", "signals")
NOT_OPTIONS = ("_target_", *presets.NOT_ARGUMENTS)


def fit(
    A: Any,
    x: Any,
    lam: float | None = None,
    depth: int | None = None,
    *,
    solver: str | type[Network] | Network = "lpgd_taut",
    lam_scale: str | None = None,
    seed: int | None = None,
    **options: Any,
) -> Model:
    """A network that minimises ½‖x − Au‖² + mu‖Du‖₁ for signals like x. Call it, or `save` it.

    A: (m, k). x: (n, m), tensor or array; every fifth row is held out to validate.
    lam: mu as a fraction of each signal's λmax, or with lam_scale="dataset" of the largest in x.
    solver: a network's name on the command line, a subclass of `Network`, or a new one, which is copied.
    options: the solver's, such as `weights` or `lam_range`, and its training's `evaluations` and `signals`.
    What is left out has the command line's default, or for a class its constructor's, such as plain layers.
    """
    if isinstance(solver, Network):
        require(depth in (None, solver.depth), f"depth={depth}, but the network has depth={solver.depth}")
    config = _configure(solver, {"lam": lam, "depth": depth, "seed": seed}, options)
    seed, node = config["seed"], config["solver"]
    budget = Budget(**{key: node["training"][key] for key in BUDGET_KEYS}, seed=seed)
    # The caller may have turned gradients off.
    with torch.inference_mode(False), torch.enable_grad():
        with _seeded(seed):
            network = _build(solver, node)
        train, val = _split(A, x, config["lam"], lam_scale)
        with _seeded(seed):
            network.setup(val)
            training = RungTraining(network, train, val, budget)
            for index in range(len(network.stacks)):
                training.train(index)
        with _seeded(seed):
            network.eval().tune(val, None)
    return Model(network.requires_grad_(False), val[torch.arange(0)])


def _configure(solver: Any, top: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """The config that the command line would compose. A user's network trains as `lista` does."""
    networks = _networks()
    if isinstance(solver, str):
        require(solver in networks, f"solver={solver} is not a TV network: use one of {', '.join(networks)}")
        node = networks[solver]
    else:
        kind = solver if isinstance(solver, type) else type(solver)
        require(issubclass(kind, Network), f"solver must be a name or a Network, not {kind.__name__}")
        node = {key: networks["lista"][key] for key in ("depth", "training")}
    for key in NOT_OPTIONS:
        require(key not in options, f"fit takes no {key}=, but solver=, depth=, evaluations= and signals=")
    own = {key: value for key, value in options.items() if key not in BUDGET_KEYS}
    training = {key: value for key, value in options.items() if key in BUDGET_KEYS}
    given = {key: value for key, value in top.items() if value is not None}
    # Plain values, as a checkpoint can hold no numpy number.
    given = plain(given | {"solver": own | {"training": training}}, not_finite=float)
    config = presets.resolved(presets.merged(presets.read("config") | {"solver": node}, given))
    require_count("depth", config["depth"])
    require_seed(config["seed"])
    return config


def _networks() -> dict[str, dict[str, Any]]:
    """The shipped solvers that train as `lista` does, by name."""
    nodes = {name: presets.read(f"solver/{name}") for name in presets.names("solver")}
    layerwise = nodes["lista"]["training"]["_target_"]
    return {
        name: node for name, node in nodes.items() if node.get("training", {}).get("_target_") == layerwise
    }


def _build(solver: Any, node: dict[str, Any]) -> Network:
    options = {key: node[key] for key in node if key not in NOT_OPTIONS}
    if isinstance(solver, Network):
        for key in options:
            require(key == "depth", f"the network is built already: give {key}= to its constructor")
        require(not hasattr(solver, "stacks"), "the network is set up already: pass a new one, or its class")
        network = deepcopy(solver)
    else:
        kind = resolve_name(node["_target_"]) if isinstance(solver, str) else solver
        try:
            network = kind(**options)
        except TypeError as error:
            raise InputError(f"cannot build {kind.__name__}: {error}") from error
    require(issubclass(TVRegression, network.serves), f"{type(network).__name__} does not serve 1-D signals")
    return network


def _split(A: Any, x: Any, lam: float, lam_scale: str | None) -> tuple[Regression, Regression]:
    """As `data=arrays` poses and splits its first `n_train` rows."""
    lam_scale = presets.read("data/arrays")["lam_scale"] if lam_scale is None else lam_scale
    require_lam_scale(lam_scale)
    given = TVRegression.of(A, x, 0.0)
    require(len(given) >= 2, f"x must hold 2 signals or more, to train and to validate, not {len(given)}")
    operator = Dense(given.operator.matrix.clone())  # the model must not change when the caller's A does
    whole = pose_signals(TVRegression, operator, given.x, len(given), lam, lam_scale)
    train, val = hold_out(len(whole))
    return whole[train], whole[val]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, from which a user's network may draw, and put their state back after."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
