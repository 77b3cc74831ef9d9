import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian

from proxlab import prox_tv, prox_tv2d
from proxlab.solvers.saved import Model
from proxlab.solvers.tv.lpgd_lpgd import LPGDLPGD
from proxlab.solvers.tv.pgd import LPGDTaut


def exact_prox_tv2d(y, mu):
    return prox_tv2d(y, mu, tol=0)


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


PROXES = [(prox_tv, (7,)), (prox_tv, (40,)), (exact_prox_tv2d, (3, 4))]


@given(st.sampled_from(PROXES), st.sampled_from([0.0, 0.05, 0.3, 9.0]), st.integers(0, 99), st.booleans())
def test_the_hessian_of_a_loss_is_its_own_between_two_jacobians(case, mu, seed, ties):
    prox, shape = case
    y = noise(*shape, seed=seed).round(decimals=0 if ties else 9)
    point = torch.cat([y.flatten(), torch.tensor([mu]).double()])

    def solution(point):
        return prox(point[:-1].view(shape), point[-1]).flatten()

    slopes = jacobian(solution, point)
    expected = slopes.T @ solution(point).exp().diag() @ slopes
    torch.testing.assert_close(hessian(lambda point: solution(point).exp().sum(), point), expected)


@pytest.mark.parametrize(("prox", "shape"), PROXES)
def test_forward_and_second_derivatives_match_finite_differences(prox, shape):
    inputs = noise(2, *shape).requires_grad_(), torch.tensor([0.2, 0.4]).double().requires_grad_()
    checks = {"eps": 1e-5, "atol": 1e-5, "fast_mode": True}
    assert torch.autograd.gradcheck(prox, inputs, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(
        lambda y, mu: prox(y, mu).sin(), inputs, check_fwd_over_rev=True, **checks
    )


@pytest.mark.parametrize("prox", [prox_tv, prox_tv2d])
def test_a_tangent_of_mu_survives_an_array_y(prox):
    y, mu = noise(4, 4).numpy(), torch.tensor(0.2).double()
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(prox(y, forward_ad.make_dual(mu, torch.ones_like(mu)))).tangent
    torch.testing.assert_close(tangent, jacobian(lambda mu: prox(y, mu), mu))


def test_a_third_derivative_in_float32():
    y = torch.tensor([0.0, 0.1, 5.0], requires_grad=True)  # u is 0.3, 0.3, 4.5
    value = prox_tv(y, 0.5)[0] ** 3
    for _ in range(3):
        value = torch.autograd.grad(value, y, create_graph=True)[0][0]
    assert value.item() == pytest.approx(6 / 2**3)


@pytest.mark.parametrize("network", [LPGDTaut(depth=3), LPGDLPGD(depth=2, inner_depth=3)])
def test_a_network_has_second_derivatives_in_its_input(pose, network):
    problem = pose(n=2)
    network.setup(problem)
    model = Model(network, problem)
    assert torch.autograd.gradgradcheck(lambda x: model(x).sin(), problem.x.clone().requires_grad_())
