"""The library on another device, and the strictness of the stand-in that the other tests rely on."""

import numpy as np
import pytest
import stand_in
import torch
from torch.backends import cuda, cudnn

from proxlab import fit, lam_max, load, prox_tv, prox_tv2d, solve_tv
from proxlab.ops.device import steps_on_cpu
from proxlab.ops.precision import SWITCHES, full_precision

MISTAKES = {
    "numpy": lambda there: there.numpy(),
    "asarray": np.asarray,
    "sum with the CPU": lambda there: there + torch.ones(2),
    "write from the CPU": lambda there: there.index_put_((torch.tensor([0]),), torch.ones(1)),
    "index into the CPU": lambda there: torch.ones(2)[there.long()],
    "generator": lambda there: torch.randn(2, generator=torch.Generator(), device=there.device),
}


def make_mistake(name, device):
    MISTAKES[name](torch.ones(2, device=device))


@pytest.mark.parametrize("name", MISTAKES)
def test_the_device_refuses_what_cuda_refuses(elsewhere, device, name):
    make_mistake(name, "cpu")
    with pytest.raises((TypeError, RuntimeError), match=r"device|generator"):
        elsewhere(make_mistake, name, device)


def with_gradients(prox, dtype, device):
    torch.manual_seed(0)
    y, mu, pull = (
        values.to(device, dtype) for values in (torch.randn(3, 5, 40), torch.rand(3), torch.randn(3, 5, 40))
    )
    y, mu = y.requires_grad_(), mu.requires_grad_()
    with steps_on_cpu() as on_cpu:
        u = prox(y, mu if prox is prox_tv2d else mu[:, None])
        results = u, *torch.autograd.grad(u, (y, mu), pull)
    assert {values.device.type for values in results} == {device}
    return [values.detach().cpu() for values in results], on_cpu


@pytest.mark.parametrize("prox", [prox_tv, prox_tv2d])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_prox_and_its_gradients_come_back_to_the_device(elsewhere, device, prox, dtype):
    (here, none), (there, on_cpu) = (elsewhere(with_gradients, prox, dtype, on) for on in ("cpu", device))
    torch.testing.assert_close(there, here)
    assert none == set() and (on_cpu == {prox.__name__} or (device, prox) == ("cuda", prox_tv))


def solved(device):
    torch.manual_seed(0)
    A, x = torch.randn(9, 6).to(device), torch.randn(4, 9).to(device)
    results = lam_max(A, x), solve_tv(A, x, 0.3).u
    assert {values.device.type for values in results} == {device}
    return [values.cpu() for values in results]


def test_solve_tv_and_lam_max(elsewhere, device):
    torch.testing.assert_close(elsewhere(solved, device), elsewhere(solved, "cpu"))


def fitted(device):
    torch.manual_seed(0)
    A, x = torch.randn(9, 6).to(device), torch.randn(10, 9).to(device)
    model = fit(A, x, depth=2, evaluations=4, signals=16)
    assert {weights.device.type for weights in model.solver.parameters()} == {device}
    return model(x).cpu()


def test_fit(elsewhere, device):
    torch.testing.assert_close(elsewhere(fitted, device), elsewhere(fitted, "cpu"))


def tf32_in_a_shipped_model(by_steps):
    model = load("ellipses_lipschitz")
    model.solver.depth = 2
    x = torch.ones(1, *model.template.x.shape[1:], device=stand_in.DEVICE)
    cuda.matmul.allow_tf32 = True
    stand_in.counts.clear()
    if by_steps:
        iterates = model.solver.to(x.device).iterates(model.template.to(x.device).with_data(x))
        settings = [(cudnn.allow_tf32, cuda.matmul.allow_tf32) for _ in iterates]
    else:
        model(x)
        settings = [(cudnn.allow_tf32, cuda.matmul.allow_tf32)]
    in_solving = stand_in.counts["tf32"]
    x[0] @ x[0].T
    cuda.matmul.allow_tf32 = False
    return in_solving, stand_in.counts["tf32"], set(settings)


@pytest.mark.parametrize("by_steps", [False, True])
def test_solving_never_rounds_to_tf32_but_the_users_code_still_may(elsewhere, by_steps):
    assert elsewhere(tf32_in_a_shipped_model, by_steps) == (0, 1, {(True, True)})


def test_a_callers_autocast_reaches_neither_a_model_nor_the_projector():
    model = load("ellipses")
    model.solver.depth = 3
    radon = model.template.operator
    u = torch.rand(1, radon.size, radon.size, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu"):
        found = radon(u), model(radon(u))
        assert torch.is_autocast_enabled("cpu")
    torch.testing.assert_close(found, (radon(u), model(radon(u))), rtol=0, atol=0)


CHOICES = {
    "none": lambda: None,
    "older switch": lambda: torch.set_float32_matmul_precision("medium"),
    "one operation": lambda: setattr(cuda.matmul, "fp32_precision", "tf32"),
    "convolutions": lambda: setattr(cudnn.conv, "fp32_precision", "ieee"),
    "every backend": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
}


@pytest.mark.parametrize("choice", CHOICES)
def test_the_users_precision_comes_back_even_after_an_error(choice):
    def settings():
        return [switch.fp32_precision for switch in SWITCHES]

    with full_precision(), torch.backends.flags(fp32_precision="none"):  # to undo the choice
        CHOICES[choice]()
        before = settings()
        with pytest.raises(KeyError), full_precision():
            assert set(settings()) == {"ieee"}
            raise KeyError
        assert settings() == before
