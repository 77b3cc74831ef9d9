"""The compiled dual steps and the cosine transforms, against their definitions."""

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from proxlab.ops import cosines
from proxlab.ops.linear import differences, differences_adjoint
from proxlab.ops.tv import dual_steps as steps
from proxlab.problems.tv import dot

SHAPES = st.lists(st.integers(1, 9), min_size=2, max_size=3).map(tuple)


def draw(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def arguments(shape, count):
    p = 0.3 * differences(draw(3, *shape, seed=1))
    return draw(3, *shape), p, torch.tensor([0.4, 0.7, 9.0]), 0.2 * draw(3, count, 4, seed=2).abs()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(SHAPES, st.integers(1, 6))
@example((70, 90), 5)  # several chunks, the last of them short
@example((5, 40, 60), 5)  # a slice longer than a chunk
def test_the_kernels_give_the_values_and_gradients_of_torch(shape, count):
    inputs = [part.requires_grad_() for part in arguments(shape, count)]
    inside, results = inputs[1] != 0, []
    for solve in steps.dual_steps, steps.in_torch:
        move, source = solve(*inputs)
        loss = (move * inside * draw(*move.shape, seed=3)).sum() + (source * draw(3, *shape, seed=4)).sum()
        grad_u, grad_p, *others = torch.autograd.grad(loss, inputs)
        results.append([move, source, grad_u, grad_p * inside, *others])
    for ours, expected in zip(*results, strict=True):
        torch.testing.assert_close(ours, expected, rtol=0, atol=1e-4 * (1 + expected.abs().max().item()))


def test_threads_change_nothing(monkeypatch):
    inputs = arguments((20, 30), 4)
    alone = steps.dual_steps(*inputs)
    monkeypatch.setattr(steps, "WORTH_A_THREAD", 1)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        torch.testing.assert_close(steps.dual_steps(*inputs), alone, rtol=0, atol=0)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("shape", [(5, 8), (131, 6), (1, 140), (3, 150, 4)])
def test_cosines_are_orthonormal_and_diagonalise_the_laplacian(shape):
    u, dims = draw(2, *shape).double().requires_grad_(), len(shape)
    spectrum = cosines.to_cosines(u, dims)
    torch.testing.assert_close(spectrum, cosines.by_products(u, dims, inverse=False))
    torch.testing.assert_close(torch.autograd.grad(dot(spectrum, spectrum).sum(), u)[0], 2 * u)
    torch.testing.assert_close(
        cosines.from_cosines(cosines.laplacian_gains(*shape) * spectrum, dims),
        differences_adjoint(differences(u)),
    )
