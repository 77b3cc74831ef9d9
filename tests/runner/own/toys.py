"""Solvers and data that misbehave on request, reached as a user's own are: through --config-dir.

Accidents are asked for in the environment, which is no part of a job's identity.
"""

import atexit
import os
import random
import resource
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from proxlab.data.base import ProblemData, Split, Splits
from proxlab.errors import DivergedError
from proxlab.ops.linear import Dense, Operator
from proxlab.problems.base import Problem
from proxlab.problems.tv import TVRegression
from proxlab.runner.job import scores
from proxlab.solvers.base import Solver
from proxlab.solvers.tv import pgd
from proxlab.solvers.tv.exact import optimum
from proxlab.training.base import Training


def note(event):
    if journal := os.environ.get("TOY_JOURNAL"):
        with Path(journal).open("a") as file:
            print(event, file=file)


def reach(point):
    """Note the point; die there if it is TOY_KILL, or wait while the file TOY_GATE exists if TOY_WAIT."""
    note(point)
    if point == os.environ.get("TOY_KILL"):
        os.kill(os.getpid(), signal.SIGKILL)
    while point == os.environ.get("TOY_WAIT") and Path(os.environ["TOY_GATE"]).exists():
        time.sleep(0.02)


def sabotage_writes():
    if limit := os.environ.get("TOY_FILE_SIZE"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
    if name := os.environ.get("TOY_KILL_WRITING"):
        replace = Path.replace

        def die_halfway(draft, path):
            if path.name == name:
                os.truncate(draft, draft.stat().st_size // 2)
                reach("writing")
                os.kill(os.getpid(), signal.SIGKILL)
            return replace(draft, path)

        Path.replace = die_halfway


class Signals(ProblemData):
    poses = TVRegression

    def __init__(self, lam, path=None, subject=None):
        super().__init__()
        self.lam, self.path = lam, path

    def load(self):
        note("load")
        x = torch.from_numpy(np.load(self.path)) if self.path else torch.randn(23, 4, dtype=torch.float64)
        everything = Split(TVRegression.pose(Dense(torch.eye(4, dtype=torch.float64)), x, self.lam), x)
        return Splits(everything[:12], everything[12:16], everything[16:])

    def train_dataloader(self):
        return DataLoader(self.splits.train.problem.x, batch_size=3, shuffle=True)


class Shrink(Solver):
    """u = w·x at every step."""

    serves = (TVRegression,)

    def __init__(self, *, depth, fault=None):
        super().__init__(depth=depth)
        self.fault = fault
        self.weight = torch.nn.Parameter(torch.rand(4, dtype=torch.float64))

    def iterates(self, problem):
        reach("solve")
        for step in range(1, self.depth + 1):
            u = self.weight * problem.x
            if step == 3:
                u = self.misbehave(u, problem)
            yield u

    def misbehave(self, u, problem):
        match self.fault:
            case "blow_up":
                return u * torch.nan
            case "blow_up_on_validation" if len(problem) == 4:
                return u * torch.nan
            case "raise":
                raise ZeroDivisionError("a bug in the solver")
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exit":
                os._exit(0)
            case "shape":
                return u[:1]
            case "tamper":
                problem.x.mul_(1 + 1e-9)
            case "leak":
                torch.set_default_dtype(torch.float16)
            case "memory":
                torch.ones(200_000_000, dtype=torch.uint8)
        return u


class Scaled(Solver):
    """u = gain·x, with the gain's effect worked out in `setup`. Large gains diverge."""

    serves = (TVRegression,)

    def __init__(self, *, depth, gain=None):
        super().__init__(depth=depth)
        self.setting("gain", gain, start=1e-5)

    def setup(self, problem):
        self.factor = self.gain if self.gain < 10 else torch.nan

    def iterates(self, problem):
        yield self.factor * problem.x


class SelfTuned(Shrink):
    """Overrides `tune`."""

    def tune(self, problem, truth):
        self.weight.data.fill_(len(problem) / 8)
        return {"samples": len(problem)}


class NoisyAdam(Training):
    """Depends on the optimiser's state, the shuffling and all three global generators."""

    def __init__(self, solver, epochs, diverge=False):
        super().__init__(solver)
        self.epochs, self.diverge = epochs, diverge

    def trainer_options(self):
        return {"max_epochs": self.epochs}

    def outcome(self, logged):
        return {"epochs": self.epochs}

    def on_train_start(self):
        atexit.register(note, "unloading Python")
        if self.trainer.world_size > 1:
            note(f"threads: {torch.get_num_threads()}")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.05)

    def on_train_epoch_start(self):
        reach(f"epoch {self.current_epoch}")

    def training_step(self, x):
        if self.diverge:
            raise DivergedError("the loss is NaN")
        noise = torch.randn_like(x) * random.random() * np.random.rand()
        loss = (self.solver.weight * (x + noise) - x).square().mean()
        self.log("loss", loss)
        return loss


@dataclass(frozen=True, eq=False)
class Identity(Operator):
    squared_norm = 1.0

    def __call__(self, u):
        return u

    adjoint = __call__


@dataclass(frozen=True, eq=False)
class Denoising(Problem):
    def quality(self, estimate, truth):
        return {"psnr": -10 * (estimate - truth).square().flatten(1).mean(1).log10()}


class Pictures(ProblemData):
    """Test picture i is constant at i + 1. At 512² two make a batch."""

    poses = Denoising

    def __init__(self, side, n_test, subject=None):
        super().__init__()
        self.side, self.n_test = side, n_test

    def load(self):
        print("reading the scans of Jane Doe")
        truth = torch.arange(1.0, self.n_test + 1).view(-1, 1, 1).repeat(1, self.side, self.side)
        test = Split(Denoising(Identity(), truth.clone()), truth)
        return Splits(None, test[:1], test)


class Patients(Pictures):
    private = True


class Halving(Solver):
    """Halves its error at each step. Picture i stops after i + 1 steps."""

    serves = (Denoising,)

    def iterates(self, problem):
        last = problem.x[:, :1, :1]
        self.steps = float(last.mean())
        for step in range(1, int(last.max()) + 1):
            yield problem.x * (1 - 0.5 ** last.clamp(max=step))

    def summary(self):
        return {"steps": self.steps}


def weights(solver, data):
    reach("probe")
    return {"entry": range(4), "weight": solver.weight.detach()}


def nothing(solver, data):
    return {"nothing": []}


class DoubtfulSignals(Signals):
    """Their certificates do not close."""

    def load(self):
        def doubt(problem):
            solution = optimum(problem)
            return solution._replace(gap=solution.gap + 0.5, converged=~solution.converged)

        scores.optimum = doubt
        return super().load()


if name := os.environ.get("TOY_RAISE_VERSION"):
    getattr(pgd, name).results_version = 2
sabotage_writes()  # only a job's process imports this file
