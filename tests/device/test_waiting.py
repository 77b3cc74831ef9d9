"""A GPU is fast only while Python runs ahead of it, so the hot loops must not wait for it."""

from collections import Counter
from unittest.mock import patch

import pytest
import stand_in
import torch
from device_jobs import run_jobs

from proxlab.data.imaging.ellipses import Ellipses
from proxlab.errors import DivergedError
from proxlab.ops import radon
from proxlab.ops.radon import Radon
from proxlab.solvers.ct.tvm import TVMinimisation
from proxlab.solvers.ct.tvs import TVSuperiorisation
from proxlab.solvers.imaging.ffpn import FFPN
from proxlab.solvers.imaging.ffpn_paper import FFPNPaper, Unrolled
from proxlab.solvers.imaging.stopping import Stopping
from proxlab.solvers.imaging.tv import TV

SCANNER = ["data=ellipses", "data.size=12", "data.views=6", "data.n_val=1", "data.n_test=1", "depth=1"]


def counted(function, *arguments):
    stand_in.counts.clear()
    with torch.no_grad():
        function(*arguments)
    return Counter(stand_in.counts)


def small_problem():
    return Ellipses(size=12, views=6, n_val=1, n_test=4).splits.test.problem


def waits_in_solving(kind, options, depths):
    problem = small_problem().to(stand_in.DEVICE)
    solvers = [kind(depth=depth, **options).to(stand_in.DEVICE) for depth in (1, *depths)]
    return [counted(solver, problem)["waits"] for solver in solvers][1:]  # the first builds the matrix


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (FFPN, {"tol": 1e-12}),
        (FFPN, {"tol": 1e-12, "regulariser": "lipschitz"}),
        (FFPNPaper, {}),
        (Unrolled, {}),
        (TV, {"tol": 1e-12, "weight": 5.0}),
        (TVMinimisation, {}),
        (TVSuperiorisation, {}),
    ],
)
def test_solving_does_not_wait_at_every_step(elsewhere, kind, options):
    short, long = elsewhere(waits_in_solving, kind, options, (8, 24))
    assert long - short <= 16 / 4


def stopped_on(device, kind, options, poison):
    problem = small_problem()
    x = problem.x * torch.tensor([1, 0, 0.1, poison])[:, None, None]
    torch.manual_seed(0)
    solver = kind(**options).to(device)
    with torch.no_grad():
        iterates = [u.cpu() for u in solver.iterates(problem.with_data(x).to(device))]
    return iterates, solver.converged.tolist()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (FFPN, {"depth": 60, "tol": 1e-2}),
        (FFPNPaper, {"depth": 90, "tol": 3e-2, "regulariser": "identity", "projection": "cyclic_views"}),
        (TV, {"depth": 60, "tol": 1e-2, "weight": 5.0}),
        (TV, {"depth": 60, "tol": 1e-2}),  # its weight comes from held-out views
    ],
)
def test_each_image_stops_where_it_does_on_the_cpu(elsewhere, device, kind, options):
    here, converged_here = elsewhere(stopped_on, "cpu", kind, options, 1)
    there, converged_there = elsewhere(stopped_on, device, kind, options, 1)
    assert converged_there == converged_here == [True] * 4
    assert len(here) <= len(there) < len(here) + Stopping.look_every
    torch.testing.assert_close(there, here + here[-1:] * (len(there) - len(here)), atol=1e-4, rtol=1e-4)


def test_divergence_between_two_looks_is_found(elsewhere, device):
    with pytest.raises(DivergedError):
        elsewhere(stopped_on, device, FFPN, {"depth": 3}, torch.nan)


def operations_in_projecting(views):
    scanner = Radon.standard(64, views)
    with patch.object(radon, "STORED_ENTRIES", 0):
        u = torch.ones(2, 64, 64, device=stand_in.DEVICE)
        scanner.to(u.device)
        return counted(lambda: scanner.adjoint(scanner(u)))


def test_projecting_has_no_loop_over_single_views(elsewhere):
    few, many = (elsewhere(operations_in_projecting, views) for views in (2, 60))
    assert many["operations"] <= 1.1 * few["operations"] and many["waits"] == 0


def training_without_a_matrix(device, folder):
    with patch.object(radon, "STORED_ENTRIES", 0):
        budget = ["solver.training.epochs=1", "solver.training.steps=3"]
        return run_jobs([*SCANNER, "solver=ffpn", *budget], ["cpu", device], folder)


def test_training_with_a_matrix_that_is_not_stored(elsewhere, device, tmp_path):
    here, there = elsewhere(training_without_a_matrix, device, tmp_path)
    assert there["error"] is None
    torch.testing.assert_close(there["estimate"], here["estimate"], atol=5e-3, rtol=0)


def test_training_does_not_wait_at_every_step(elsewhere, tmp_path):
    def waits(steps):
        budget = ["solver.training.epochs=1", f"solver.training.steps={steps}"]
        [run] = elsewhere(run_jobs, [*SCANNER, "solver=ffpn", *budget], ["standin"], tmp_path / str(steps))
        assert sum("train/loss" in row for row in run["logged"]) == steps
        return run["counts"]["waits"]

    # By step 16 the pool has met all of its scanners, which wait while they are set up.
    assert waits(20) - waits(16) < 4
