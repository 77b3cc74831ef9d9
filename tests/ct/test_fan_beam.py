import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from proxlab.errors import InputError
from proxlab.ops.radon import Radon, even_angles
from proxlab.ops.radon.filters import _FanBackProjector, filtered_back_projection
from proxlab.ops.radon.kernels import back_project, project
from proxlab.ops.radon.redundancy import ray_spans, view_spans
from proxlab.ops.radon.rows import back_project_in_blocks, project_in_blocks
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
    exact = chords(radon)
    assert (project(radon, disc()) - exact).norm() < 0.02 * exact.norm()  # pixels blur its edge


@given(st.floats(0.76, 10), st.floats(0.1, 1.4))
@example(0.78125, 0.6875)
def test_a_full_image_projects_to_the_chords_of_its_square(widths, start):
    radon = fan(start + degrees(0, 360, 90), widths)
    ends = ((torch.arange(32 * radon.bins) - 15.5) / 32 - radon.center) * radon.bin_width
    along = torch.stack([radon.angles.cos(), radon.angles.sin()])[..., None]
    source = radon.source_distance * torch.stack([along[1], -along[0]])
    heading = torch.nn.functional.normalize(ends * along - source, dim=0)
    enters, leaves = torch.stack([(side * SIZE / 2 - source) / heading for side in (-1, 1)]).sort(0).values
    exact = (leaves.amin(0) - enters.amax(0)).clamp(min=0).unflatten(1, (-1, 32)).mean(-1)
    # A pixel's rays are taken to be parallel, which holds less well a few pixels from the source.
    tolerance = max(2e-3, 0.025 / (SIZE * (widths - 0.5**0.5)))
    assert (project(radon, torch.ones(1, SIZE, SIZE))[0] - exact).norm() < tolerance * exact.norm()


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


def degrees(start, stop, step=3):
    return torch.arange(start, stop, step, dtype=torch.float64).deg2rad()


SCANS = {
    "full": fan(degrees(0, 360)),
    "backwards, with a repeated end": fan(degrees(360, -1, -3)),
    "four exposures a view": fan(degrees(0, 360, 5).repeat(4)),
    "short": fan(degrees(0, 235)),
    "short, through 0": fan(degrees(-100, 135)),
    "three quarters": fan(degrees(20, 290)),
    "with two holes": fan(torch.cat([degrees(0, 100), degrees(130, 200), degrees(220, 360)])),
    "uneven": fan(torch.cat([degrees(0, 100, 1), degrees(100, 360, 4)])),
    "half acquisition": fan(degrees(0, 360), bins=48, center=9.3),
    "half acquisition, other side": fan(degrees(0, 360), bins=48, center=38),
    "short and offset": fan(degrees(0, 235), center=30),
    "near source": fan(degrees(0, 360), 0.76),
    "parallel and offset": replace(fan(degrees(0, 250), center=30), source_distance=None),
}


@pytest.mark.parametrize("scan", SCANS)
def test_fbp_of_a_disc_is_flat_at_its_value(scan):
    radon = SCANS[scan]
    x = chords(replace(radon, source_distance=radon.source_distance or 1e9))
    image = filtered_back_projection(radon, x)[0]
    axis = torch.arange(SIZE) - (SIZE - 1) / 2
    from_edge = (axis[:, None] - PLACE[0]).hypot(axis - PLACE[1]) - RADIUS
    assert (image[from_edge < -3] - 1).abs().max() < 0.01
    assert image[(from_edge > 3) & (axis[:, None].hypot(axis) < 21)].abs().mean() < 0.005


@pytest.mark.parametrize("angles", [degrees(10, 11), degrees(0, 30), degrees(50, 140), degrees(0, 360, 90)])
def test_fbp_of_few_directions_keeps_the_value_at_a_discs_centre(angles):
    radon = fan(angles, 5)
    image = filtered_back_projection(radon, chords(radon))[0]
    assert image[28:30, 20:22].mean() == pytest.approx(1, abs=0.06)


def test_fbps_weighting_by_depth_is_the_same_in_every_path():
    radon = _FanBackProjector(**fan(even_angles(3)).contents())
    torch.testing.assert_close(project(radon, disc()), radon(disc()), atol=1e-4, rtol=1e-4)


def test_an_image_of_several_runs_and_tiles():
    radon = Radon(261, degrees(10, 360, 125), 300, 1.1, 140.3, 250.0)
    generator = torch.Generator().manual_seed(0)
    u, r = torch.rand(2, 261, 261, generator=generator), torch.rand(2, 3, 300, generator=generator)
    torch.testing.assert_close(project(radon, u), project_in_blocks(radon, u), atol=2e-3, rtol=1e-4)
    torch.testing.assert_close(back_project(radon, r), back_project_in_blocks(radon, r), atol=5e-4, rtol=1e-4)


@given(st.lists(st.floats(-7, 7), min_size=1, max_size=12), st.floats(-5, 85))
def test_any_views_stand_for_a_finite_and_positive_angle(angles, center):
    spans = ray_spans(fan(torch.tensor(angles, dtype=torch.float64), center=center))
    assert spans.isfinite().all() and (spans > 0).all()


@pytest.mark.parametrize("source", [None, 60.0])
def test_every_exposure_of_a_view_counts_in_fbp(source):
    once = replace(fan(degrees(1, 360, 24)), source_distance=source)
    x = torch.rand(1, 3, 15, 80, generator=torch.Generator().manual_seed(0))
    thrice = filtered_back_projection(replace(once, angles=once.angles.repeat(3)), x.flatten(1, 2))
    torch.testing.assert_close(thrice, filtered_back_projection(once, x.mean(1)))


@pytest.mark.parametrize("arc", [60, 120, 180])
def test_a_centred_arc_weighs_its_views_as_an_offset_one_does(arc):
    radon = Radon(32, torch.deg2rad(torch.arange(0, arc, 2.0, dtype=torch.float64)), 32, 1.0, 15.5)
    torch.testing.assert_close(view_spans(radon.angles), ray_spans(radon)[:, 0])
