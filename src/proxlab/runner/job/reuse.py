"""Loaded data and certified optima, which a worker keeps in memory for its next job on the same data."""

import io
import logging
import pickle

import torch

from proxlab.data.base import ProblemData
from proxlab.problems.tv import Regression
from proxlab.runner.job.scores import Optimum
from proxlab.runner.link import Link

log = logging.getLogger(__name__)


def load(link: Link, data: ProblemData, share_data: bool) -> tuple[ProblemData, str]:
    """The data, loaded, and their fingerprint."""
    if shared := link.ask("fetch", "data"):
        # Safe to unpickle: these bytes come from an earlier job of this command, never from a file.
        return torch.load(io.BytesIO(shared), weights_only=False)
    link.progress("loading", 0)
    _ = data.splits
    loaded = data, data.fingerprint()
    if share_data:
        try:
            torch.save(loaded, buffer := io.BytesIO())
            link.tell("share", "data", buffer.getvalue())
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            log.info("Each job loads these data for itself: %s", error)
    return loaded


def certify(link: Link, problem: Regression, split: str, fingerprint: str) -> Optimum:
    key = f"optimum of the {split} split of {fingerprint}"
    if shared := link.ask("fetch", key):
        return Optimum(*map(torch.from_numpy, shared))
    link.progress("certifying", 0)
    best = Optimum.of(problem[:])
    log.info("Certified the optima of the %s split", split)
    link.tell("share", key, [values.numpy() for values in vars(best).values()])
    return best
