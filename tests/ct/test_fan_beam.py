import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from proxlab.errors import InputError
from proxlab.ops.radon import Radon, even_angles
from proxlab.ops.radon.kernels import project
from proxlab.ops.record import fingerprint

SIZE, RADIUS, PLACE = 48, 15, (5, -3)


def fan(angles, widths=1.0, bins=80, center=39.5):
    return Radon(SIZE, angles, bins, 0.9, center, widths * SIZE)


def disc():
    fine = (torch.arange(8 * SIZE) - (8 * SIZE - 1) / 2) / 8
    inside = (fine[:, None] - PLACE[0]) ** 2 + (fine - PLACE[1]) ** 2 < RADIUS**2
    return torch.nn.functional.avg_pool2d(inside.float()[None], 8)


def chords(radon):
    """The disc's exact sinogram, averaged over 8 rays a bin."""
    ends = ((torch.arange(8 * radon.bins) - 3.5) / 8 - radon.center) * radon.bin_width
    cos, sin = radon.angles.cos()[:, None], radon.angles.sin()[:, None]
    s, t = PLACE[0] * cos + PLACE[1] * sin, PLACE[1] * cos - PLACE[0] * sin
    slopes = ends / radon.source_distance
    misses = (ends + slopes * t - s) ** 2 / (1 + slopes**2)
    return torch.nn.functional.avg_pool1d(2 * (RADIUS**2 - misses).clamp(min=0).sqrt()[None], 8).float()


@given(st.floats(0.76, 10), st.floats(0, 2 * math.pi))
def test_a_disc_projects_to_its_chords(widths, start):
    radon = fan(start + 2 * even_angles(3), widths, center=41.2)
    assert (project(radon, disc()) - chords(radon)).norm() < 0.02 * chords(
        radon
    ).norm()  # pixels blur its edge


def test_it_is_astras_strip_projector():
    astra = pytest.importorskip("astra")
    radon, volume = fan(2 * even_angles(9)), astra.create_vol_geom(SIZE, SIZE)
    geometry = astra.create_proj_geom("fanflat", 2 * 0.9, radon.bins, radon.angles.numpy(), SIZE, SIZE)
    theirs = astra.OpTomo(astra.create_projector("strip_fanflat", geometry, volume))
    x = theirs.FP(np.ascontiguousarray(np.rot90(disc()[0].numpy())))
    assert np.linalg.norm(x - radon(disc())[0].numpy()) < 5e-3 * np.linalg.norm(x)


def test_a_far_source_gives_a_parallel_beam():
    radon = fan(even_angles(5), 1e6)
    torch.testing.assert_close(radon(disc()), replace(radon, source_distance=None)(disc()), atol=1e-3, rtol=0)


@pytest.mark.parametrize("widths", [0.7, 0, -2, math.nan, math.inf])
def test_a_source_within_the_image_is_refused(widths):
    with pytest.raises(InputError, match="source_distance must be"):
        fan(even_angles(5), widths)


def test_only_a_fan_has_a_source_in_its_identity():
    radon = fan(even_angles(5))
    parallel = replace(radon, source_distance=None)
    assert list(parallel.contents()) == ["size", "angles", "bins", "bin_width", "center"]
    assert fingerprint(radon) != fingerprint(parallel)
    assert not radon.equals(parallel) and not parallel.equals(radon) and radon.equals(replace(radon))
