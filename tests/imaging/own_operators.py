"""One blur of 16×16 images in every form that a user may bring, and some faulty operators."""

from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from proxlab.ops.sampling import MaskedFourier


def smear(u):
    return (2 * u + u.roll(1, -1)) / 3


def unsmear(r):
    return (2 * r + r.roll(-1, -1)) / 3


def functions():
    return smear, unsmear


def matrix():
    return sparse.csr_array(smear(torch.eye(256).reshape(256, 16, 16)).reshape(256, 256).T.numpy())


def dense():
    return torch.from_numpy(matrix().toarray())


def torch_sparse():
    return dense().to_sparse()


def linear_operator():
    def on_vector(function):
        return lambda v: function(torch.from_numpy(v.reshape(16, 16))).numpy().ravel()

    return LinearOperator((256, 256), on_vector(smear), on_vector(unsmear), dtype=np.float32)


class Physics(torch.nn.Module):
    """With the interface of deepinv's LinearPhysics."""

    def A(self, u):
        assert u.ndim == 4
        return smear(u)

    def A_adjoint(self, r):
        return unsmear(r)

    def forward(self, u):
        return self.A(u) + torch.randn_like(u)


class InNumpy:
    def __call__(self, u):
        values = u.numpy()
        values += np.roll(values, 1, -1) / 2
        return values * (2 / 3)

    def adjoint(self, r):
        return unsmear(r).double().numpy()


def one_array_at_a_time(gain=1.0):
    """With a flipped view for a result, and lambdas, which plain pickle refuses."""

    def shifted(image, by):
        return (gain * (2 * image.astype(float) + np.roll(image, by, axis=1))[::-1] / 3)[::-1]

    return lambda u: shifted(u.reshape(16, 16), 1), lambda r: shifted(r, -1)


def one_tensor_at_a_time():
    """On a batch these run too, but mix its images."""
    return lambda u: smear(u).flip(0), lambda r: unsmear(r.flip(0))


class Matvec:
    """With the interface of a PyLops operator."""

    shape, dtype = (256, 256), np.float32

    def matvec(self, v):
        return matrix() @ v

    def rmatvec(self, v):
        return matrix().T @ v


def on_two_channels():
    """As deepinv's MRI takes complex images."""
    return MaskedFourier(torch.ones(16, 16))


class Attention(torch.nn.Module):
    def forward(self, u):
        return u + 0.01 * torch.nn.functional.scaled_dot_product_attention(u, u, u)


def network():
    return torch.nn.Sequential(torch.nn.Conv2d(1, 1, 3, padding=1), torch.nn.BatchNorm2d(1), Attention())


class Fourier:
    def __call__(self, u):
        return torch.fft.fft2(u, norm="ortho")[..., :9, :]

    def adjoint(self, r):
        return torch.fft.ifft2(torch.nn.functional.pad(r, (0, 0, 0, 7)), norm="ortho")


def faulty(kind):
    return {
        "unflipped": (smear, smear),
        "scaled": (smear, lambda r: 1.01 * unsmear(r)),
        "unconjugated": (lambda u: 1j * u, lambda r: 1j * r),
        "affine": (lambda u: smear(u) + 1, unsmear),
        "for other images": (lambda u: u.reshape(100), lambda r: r.reshape(10, 10)),
        "unflipped, in numpy": (one_array_at_a_time()[0],) * 2,
        "no adjoint": smear,
        "wrong size": np.eye(10),
    }[kind]


def leave_a_mark(**options):
    Path("mark").touch()


def below_zero():
    network = torch.nn.Conv2d(1, 1, 1)
    torch.nn.init.zeros_(network.weight)
    torch.nn.init.constant_(network.bias, -0.1)
    return network
