"""prox_tv as a torch operator: autograd, torch.func, torch.compile and opcheck."""

from functools import partial

import pytest
import torch
from torch.autograd import functional, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from proxlab import InputError, prox_tv

CASES = {
    "one axis": ((2, 7), -1, [], False),
    "weights": ((7, 2), 0, [(6, 1)], False),
    "three axes": ((2, 3, 2, 2), (1, 3, 2), [(2, 2, 2, 2), (), (3, 1, 1)], False),
    "isotropic": ((2, 3, 4), (1, 2), [(2, 4), (3,)], True),
}


def draw(name):
    """A function of tensors alone, and a point at which u has both flat regions and jumps."""
    shape, dim, weight_shapes, isotropic = CASES[name]
    random = partial(torch.rand, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def prox(y, mu, *weights):
        return prox_tv(
            y, mu, dim, (weights[0] if dim == 0 else weights) if weights else None, isotropic, tol=0
        )

    return prox, (random(shape), 0.05 + 0.1 * random(2), *(0.5 + random(own) for own in weight_shapes))


def differentiable(point):
    return [part.clone().requires_grad_() for part in point]


@pytest.fixture(params=CASES)
def case(request):
    return draw(request.param)


def test_derivatives_of_two_orders_match_finite_differences(case):
    prox, point = case
    slopes = functional.jacobian(lambda y: prox(y, *point[1:]), point[0]).reshape(point[0].numel(), -1)
    assert 2 < torch.linalg.matrix_rank(slopes, atol=1e-9) < len(slopes)
    checks = {"eps": 1e-4, "atol": 1e-5, "rtol": 1e-3, "fast_mode": True}
    assert gradcheck(prox, differentiable(point), check_forward_ad=True, check_batched_grad=True, **checks)
    assert gradgradcheck(prox, differentiable(point), check_fwd_over_rev=True, **checks)


def test_vmap_is_a_loop(case):
    prox, point = case
    for mapped in range(len(point)):
        values = torch.stack([point[mapped], 2 * point[mapped], 0 * point[mapped]], -1)

        def at(value, mapped=mapped):
            return prox(*point[:mapped], value, *point[mapped + 1 :])

        assert_close(vmap(at, -1)(values), torch.stack([at(value) for value in values.unbind(-1)]))


def test_torch_func_agrees_with_autograd(case):
    prox, point = case

    def solution(scales):
        return prox(*(part ** scales[min(place, 2)] for place, part in enumerate(point)))

    def loss(scales):
        return solution(scales).sin().sum()

    scales = torch.ones(3, dtype=torch.float64)
    slopes, curvature = functional.jacobian(solution, scales), functional.hessian(loss, scales)
    for jacobian in (jacrev, jacfwd):
        assert_close(jacobian(solution)(scales), slopes)
    for second in (hessian(loss), jacrev(jacrev(loss)), jacrev(jacfwd(loss)), jacfwd(jacfwd(loss))):
        assert_close(second(scales), curvature)
    assert_close(vmap(grad(loss))(scales.expand(2, 3))[1], functional.jacobian(loss, scales))
    assert_close(functional.hessian(loss, scales, vectorize=True), curvature)


@pytest.mark.parametrize("isotropic", [False, True])
@pytest.mark.parametrize("dim", [(1,), (0, 1)])
def test_no_gradient_crosses_an_edge_that_is_cut_even_at_a_tie(dim, isotropic):
    def prox(y, mu):
        return prox_tv(y, mu, dim, [None, [1, 0, 1]][-len(dim) :], isotropic)

    for mu in (1.0, torch.inf):
        by_y, by_mu = functional.jacobian(prox, (torch.ones(1, 4).double(), torch.tensor(mu).double()))
        assert_close(by_y.reshape(4, 4), torch.block_diag(*torch.full((2, 2, 2), 0.5).double()))
        assert not by_mu.any()


def test_it_compiles_as_one_graph(case):
    prox, point = case

    def value_and_gradients(function):
        inputs = differentiable(point)
        u = function(*inputs)
        return u, torch.autograd.grad(u.sin().sum(), inputs)

    compiled = torch.compile(prox, backend="aot_eager", fullgraph=True)
    assert_close(value_and_gradients(compiled), value_and_gradients(prox))
    with pytest.raises(InputError, match="y holds NaN"):
        compiled(*differentiable([point[0] * torch.nan, *point[1:]]))


def test_a_transform_compiles_too_and_a_new_mu_or_length_is_no_new_graph():
    def slope(y, mu):
        return vmap(grad(lambda row: prox_tv(row, mu).sin().sum()))(y)

    compiled = torch.compile(slope, backend="aot_eager", fullgraph=True, dynamic=True)
    y = torch.linspace(0, 30, 36).double().sin()
    assert_close(compiled(y.view(4, 9).clone(), 0.3), slope(y.view(4, 9), 0.3))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(y.view(3, 12).clone(), 0.7), slope(y.view(3, 12), 0.7))


class Calls(TorchDispatchMode):
    """Keeps the first call of each of our operators."""

    def __init__(self):
        super().__init__()
        self.first = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "proxlab":
            self.first.setdefault(operator, args)
        return operator(*args, **kwargs or {})


def test_every_operator_passes_opcheck():
    def as_leaf(tensor):
        return tensor.detach().clone().requires_grad_(tensor.is_floating_point())

    with Calls() as calls:
        for name in ("one axis", "isotropic"):
            prox, point = draw(name)
            prox(*differentiable(point)).sin().sum().backward()
    assert len(calls.first) == 5
    for operator, arguments in calls.first.items():
        torch.library.opcheck(operator, tree_map_only(torch.Tensor, as_leaf, arguments))
