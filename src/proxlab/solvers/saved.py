"""A solver inside a checkpoint: plain values and tensors only, so that nothing is unpickled."""

import os
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from proxlab.errors import InputError, require
from proxlab.ops.arrays import as_tensor, like, require_one_layout, split_complex
from proxlab.ops.own import OwnOperator
from proxlab.ops.record import Record
from proxlab.problems.base import Problem
from proxlab.shipped import model_path
from proxlab.solvers.base import Solver
from proxlab.solvers.checkpoint import FORMAT, KEY, read, write
from proxlab.targets import imported_class, is_node, supplying

PREFIX = "solver."


def describe(solver: Solver, problem: Problem) -> dict[str, Any]:
    """What a checkpoint holds under `KEY`, beside the weights: the solver's options and an empty problem."""
    return {
        "format": FORMAT,
        "finished": True,
        "solver": {"class": _name(solver), "options": solver.options},
        "problem": _flatten(problem[torch.arange(0)].to("cpu")),
    }


def checkpoint_of(solver: Solver, problem: Problem) -> dict[str, Any]:
    """The least that `load` and `restore` need, laid out as in a Lightning checkpoint."""
    return {KEY: describe(solver, problem), "state_dict": solver.state_dict(prefix=PREFIX)}


class Model:
    """A saved solver with its operator: `model(x)` takes and gives arrays or tensors in the user's units."""

    def __init__(self, solver: Solver, template: Problem) -> None:
        self.solver = solver
        self.template = template

    def __call__(self, x: Any, **settings: Any) -> Any:
        shape = self.template.x.shape[1:]
        samples = as_tensor(split_complex(x) if len(shape) > 1 and shape[-1] == 2 else x, "x")
        self.template = self.template.to(samples.device)
        template: Any = self.template
        if self.solver.any_size:
            shape = samples.shape[-len(shape) :]
            template = template.resized(tuple(shape))
        elif len(shape) == 1:
            require_one_layout(x, "x", *shape)
        batch = samples.shape[: samples.ndim - len(shape)]
        require(
            samples.shape[len(batch) :] == shape,
            f"x has shape {tuple(samples.shape)}, but the model takes samples of shape {tuple(shape)}",
        )
        require(samples.isfinite().all(), "x holds NaN or infinity")
        flat = samples.reshape(-1, *shape).to(self.template.x.dtype)
        problem = template.with_data(flat, **settings)
        self.solver.require_trained_for(problem, self.template)
        u = self.solver.to(samples.device)(problem)
        u = problem.for_user(u.to(samples.dtype))
        return like(x, u.reshape(*batch, *u.shape[1:]))

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write a checkpoint that `load` and `model=` open."""
        require(isinstance(overwrite, bool), f"overwrite={overwrite} must be True or False")
        file = Path(path).expanduser()
        require(not file.is_dir(), f"{file} is a folder: name a file in it")
        require(
            overwrite or not os.path.lexists(file),
            f"{file} exists: choose another path, or pass overwrite=True to replace it",
        )
        try:
            write(file, checkpoint_of(self.solver, self.template))
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}") from error


def load(
    path: str | Path, operator: Any = None, regulariser: Module | None = None, network: Module | None = None
) -> Model:
    """The solver in a run's `model.ckpt` or a file from `Model.save`, or a shipped model by its name.

    A user's own `operator` or `regulariser` is needed again, unless it is of a class that has been imported,
    and so is the `network` of `solver=deepinv`. A network is copied, and the copy gets the saved weights.
    """
    path = model_path(path)
    checkpoint = read(path)
    require(KEY in checkpoint, f"{path} holds weights alone: evaluate it with `proxlab model=...`")
    saved, parts = checkpoint[KEY], {}
    options = saved["solver"]["options"]
    for name, part in {"regulariser": regulariser, "network": network}.items():
        if part is not None:
            require(is_node(options.get(name)), f"{path} has no {name} of a user's: leave {name}= out")
            parts[f"solver.{name}"] = deepcopy(part)
    with supplying(parts):
        try:
            template = _rebuild(saved["problem"])
            solver = _find(saved["solver"]["class"], Solver)(**options)
        except TypeError as error:
            raise InputError(f"{path} does not fit the classes that it names: {error}") from error
        if isinstance(template.operator, OwnOperator):
            template = replace(template, operator=template.operator.bound(operator))
        else:
            require(operator is None, f"{path} holds its operator: leave operator= out")
        solver.setup(template)
    _require_every_rung(solver, saved, path)
    _load_weights(solver, checkpoint, path)
    return Model(solver.eval().requires_grad_(False), template)


def set_up_from(
    solver: Solver, checkpoint: dict[str, Any], path: str | Path, problem: Problem, will_train: bool
) -> None:
    """Set a new solver up for `problem`, with the tuned settings and the weights read from `path`."""
    # More training calls for new settings, unless the weights were learned around the old ones.
    if KEY in checkpoint and (solver.tunes_before_training or not will_train):
        solver.keep_settings(checkpoint[KEY]["solver"]["options"])
    solver.setup(problem)
    _restore(solver, checkpoint, path, problem, will_train)


def restore(solver: Solver, path: str | Path, problem: Problem, will_train: bool = True) -> None:
    """Give a solver that is set up for `problem` the weights of a checkpoint or a plain state dict."""
    _restore(solver, read(path), path, problem, will_train)


def _restore(
    solver: Solver, checkpoint: dict[str, Any], path: str | Path, problem: Problem, will_train: bool
) -> None:
    if KEY in checkpoint:
        saved = checkpoint[KEY]
        kind = saved["solver"]["class"]
        require(kind == _name(solver), f"{path} holds a {kind}, not a {_name(solver)}")
        solver.require_trained_for(problem, _rebuild(saved["problem"]))
        solver.require_same_options(saved["solver"]["options"], will_train)
        if not will_train:
            _require_every_rung(solver, saved, path)
    _load_weights(solver, checkpoint, path)


def _require_every_rung(solver: Solver, saved: dict[str, Any], path: str | Path) -> None:
    require(
        saved["finished"] or len(solver.rungs()) == 1,
        f"{path} is from an unfinished training, with untrained rungs: run its command again to finish",
    )


def _load_weights(solver: Solver, checkpoint: dict[str, Any], path: str | Path) -> None:
    weights = checkpoint
    if KEY in checkpoint:
        state = checkpoint["state_dict"]
        weights = {name.removeprefix(PREFIX): state[name] for name in state if name.startswith(PREFIX)}
    try:
        solver.load_state_dict(weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:160]
        raise InputError(f"the weights in {path} do not fit this solver: {cause}") from error


def _name(instance: object) -> str:
    return f"{type(instance).__module__}.{type(instance).__qualname__}"


def _find(name: str, base: type) -> Any:
    if name.startswith(("proxlab.ops.", "proxlab.problems.", "proxlab.solvers.")):
        with suppress(ModuleNotFoundError):  # refused below
            import_module(name.rpartition(".")[0])
    return imported_class(name, lambda kind: issubclass(kind, base))


def _flatten(value: Any) -> Any:
    if not isinstance(value, Record):
        return value
    return {"class": _name(value), "fields": {name: _flatten(v) for name, v in value.contents().items()}}


def _rebuild(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return _find(value["class"], Record)(**{name: _rebuild(v) for name, v in value["fields"].items()})
