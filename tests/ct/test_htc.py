"""The Helsinki challenge: its discs, its score and its solver."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.io import loadmat, savemat
from torch.nn.functional import avg_pool1d, avg_pool2d

from proxlab import InputError, load, reconstruct
from proxlab.data.imaging.disc_readings import readings_of
from proxlab.data.imaging.discs import images_of, random_depth
from proxlab.data.imaging.htc import Helsinki
from proxlab.ops.segmentation import matthews_correlation, otsu_threshold
from proxlab.problems.disc_frame import COARSER, resampled
from proxlab.problems.discs import ATTENUATION, PIXEL, RADIUS, SIZE, DiscScan, helsinki_scanner, linearised
from proxlab.problems.tomography import Tomography
from proxlab.solvers.ct.disc_checks import require_disc_scan
from proxlab.solvers.ct.disc_fit import fitted_disc, framed_with_its_disc
from proxlab.solvers.ct.htc import DiscFFPN
from proxlab.solvers.saved import Model

SEEDS = st.integers(0, 2**32)
DEGREES = torch.arange(61) / 2 + 332
"""An arc of 30° that runs through 0."""


def misfit(split):
    return float((split.problem.operator(split.truth) - split.problem.x).norm() / split.problem.x.norm())


@pytest.fixture(scope="module")
def disc():
    """With one hole, which no turn or mirror maps onto itself."""
    axis = (torch.arange(SIZE) - (SIZE - 1) / 2) * PIXEL
    x, y = axis[:, None], axis
    return ((torch.hypot(x - 1.5, y + 0.7) < RADIUS) & (torch.hypot(x - 15, y - 9) > 9)).float()[None]


@pytest.fixture(scope="module")
def readings(disc):
    return 0.014 + readings_of(PIXEL * helsinki_scanner(DEGREES)(disc), torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, disc, readings):
    """That scan under the names of a teaching disc, and of a level's test discs."""
    folder = tmp_path_factory.mktemp("htc")
    lengths = {"distanceSourceOrigin": 410.66, "distanceSourceDetector": 553.74, "pixelSizePost": 0.2}
    scan = {"sinogram": readings[0].numpy(), "parameters": {"angles": DEGREES.numpy(), **lengths}}
    for measured, segmented in [("ta_full", "ta_full"), *((f"07{k}_limited", f"07{k}") for k in "abc")]:
        savemat(folder / f"htc2022_{measured}.mat", {"CtDataLimited": scan})
        savemat(
            folder / f"htc2022_{segmented}_recon_fbp_seg.mat", {"reconFullFbpSeg": disc[0].numpy().T[::-1]}
        )
    return folder


@given(SEEDS)
def test_otsus_threshold_leaves_the_least_variance_in_its_classes(seed):
    values = torch.from_numpy(np.random.default_rng(seed).integers(0, 9, 30) ** 2.0)

    def spread(threshold):
        return sum(
            (part - part.mean()).square().sum()
            for part in (values[values <= threshold], values[values > threshold])
        )

    assert spread(otsu_threshold(values[None])) == pytest.approx(min(map(spread, values.unique()[:-1])))


@given(SEEDS)
def test_the_mcc_is_the_correlation_of_the_masks(seed):
    masks = np.random.default_rng(seed).random((2, 1, 200)) < 0.4
    found, truth = torch.from_numpy(masks)
    assert float(matthews_correlation(found, truth)) == pytest.approx(np.corrcoef(masks[:, 0])[0, 1])
    assert matthews_correlation(found & False, truth) == 0


@given(SEEDS)
@settings(max_examples=25)
def test_a_generated_disc_is_one_piece_with_a_whole_rim(seed):
    solid = images_of(torch.from_numpy(random_depth(np.random.default_rng(seed)))[None])[0].numpy() > 0.5
    whole = ndimage.binary_fill_holes(solid)
    assert ndimage.label(solid)[1] == 1
    assert math.sqrt(whole.sum() / math.pi) * PIXEL == pytest.approx(RADIUS, abs=0.4)
    assert solid[whole & ~ndimage.binary_erosion(whole, iterations=int(1 / PIXEL))].all()


def test_a_short_arc_fixes_the_disc(readings):
    scan = linearised(helsinki_scanner(DEGREES), readings)
    assert (fitted_disc(scan)[0] * PIXEL).tolist() == pytest.approx([1.5, -0.7, RADIUS], abs=0.1)


@given(st.floats(-720, 720), st.booleans())
@settings(max_examples=4)
def test_the_frame_turns_with_the_arc(disc, start, backwards):
    degrees = start + torch.arange(4.0) * (-10 if backwards else 10)
    radon = helsinki_scanner(degrees)
    scan, middle = framed_with_its_disc(DiscScan(radon, radon(disc)))
    assert scan.operator.angles.rad2deg().tolist() == pytest.approx([-15, -5, 5, 15], abs=1e-3)
    turned = avg_pool2d(resampled(disc, -middle, SIZE), COARSER)
    assert (scan.operator(turned) - scan.x).norm() < 0.005 * scan.x.norm()
    centre = (1.5 - 0.7j) * np.exp(-1j * middle)
    assert (scan.disc[0] * COARSER * PIXEL).tolist() == pytest.approx(
        [centre.real, centre.imag, RADIUS], abs=0.25
    )


def test_merged_bins_give_the_same_lengths(readings):
    fine = linearised(helsinki_scanner(DEGREES), readings)
    coarse = linearised(helsinki_scanner(DEGREES, bins=140), avg_pool1d(readings, 4))
    assert float((coarse.x.mean() - fine.x.mean()).abs()) * PIXEL < 0.05


@pytest.mark.parametrize(("discs", "count"), [("ta", 1), ("test", 3)])
def test_files_give_scans_that_fit_their_segmentations(folder, discs, count):
    test = Helsinki(path=folder, discs=discs, arc=30, start=-28).splits.test
    assert len(test) == count
    assert misfit(test[:1]) < 0.03


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"discs": "tb"}, "lacks htc2022_tb_full.mat"),
        ({"start": 0}, "lacks views at each half degree from 0° to 30°"),
        ({"discs": "test", "arc": 25}, "data.arc=25 must be one of 90"),
        ({"discs": "te"}, "data.discs=te"),
        ({"starts": 0}, "data.starts=0"),
    ],
)
def test_what_the_files_cannot_give_is_refused(folder, options, cause):
    with pytest.raises(InputError, match=cause):
        Helsinki(**{"path": folder, "discs": "ta", "arc": 30, "start": 332} | options).load()


@pytest.mark.parametrize(
    ("change", "factor", "cause"),
    [
        ({"source_distance": None}, 1, "challenge's scanner"),
        ({"source_distance": 1000}, 1, "challenge's scanner"),
        ({"center": 283}, 1, "center=279.5"),
        ({"angles": (DEGREES / 2).double().deg2rad()}, 1, "at least 30°, not 15°"),
        ({"angles": (DEGREES * 6).double().deg2rad()}, 1, "a gap of 3°"),
        ({}, 10, "lengths in mm"),
        ({}, 0, "an acrylic disc"),
    ],
)
def test_other_scans_are_refused(readings, change, factor, cause):
    radon = helsinki_scanner(DEGREES)
    require_disc_scan(Tomography(radon, readings / PIXEL))
    with pytest.raises(InputError, match=cause):
        require_disc_scan(Tomography(replace(radon, **change), factor * readings / PIXEL))


def test_a_file_is_reconstructed_in_the_programs_grid_and_units(folder, disc, readings, tmp_path):
    """Before training, the regulariser only draws values towards air or acrylic."""
    template = linearised(helsinki_scanner(DEGREES), readings)
    Model(DiscFFPN(depth=4, widths=[4]), template).save(tmp_path / "model.ckpt")
    image = reconstruct(folder / "htc2022_07a_limited.mat", model=tmp_path / "model.ckpt").image
    assert image.shape == (560, 560)
    assert image.max() == pytest.approx(ATTENUATION, rel=0.1)
    found = torch.from_numpy(image[None, 24:-24, 24:-24]) / ATTENUATION
    rivals = [disc, disc.flip(1), disc.flip(2), disc.mT]
    right, *wrong = (float(template.quality(found, truth)["mcc"]) for truth in rivals)
    assert right > max(0.85, max(wrong) + 0.02)


def test_the_mirror_image_of_a_scan_gives_the_mirror_image():
    data, solver = Helsinki(), DiscFFPN(depth=1, widths=[4]).eval().requires_grad_(False)
    solver.regulariser.tail.weight.normal_(generator=torch.Generator().manual_seed(0))
    rng = np.random.default_rng(0)
    scan = data.measured(data.drawn(data.scanner(0, rng), 1, rng)).problem
    mirrored = replace(scan, x=scan.x.flip(1, 2))
    torch.testing.assert_close(solver(mirrored).flip(1), solver(scan), atol=5e-3, rtol=0)


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_image(readings):
    scan, solver = linearised(helsinki_scanner(DEGREES), readings), DiscFFPN(depth=2, widths=[4])
    expected = solver(scan)
    torch.testing.assert_close(solver.cuda()(scan.to("cuda")).cpu(), expected, atol=5e-3, rtol=0)


def test_the_calibration_explains_the_measured_discs(shared):
    for discs in "solid_disc", "ta":
        test = Helsinki(path=shared / "data/ct/htc2022", discs=discs, arc=30, start=350).splits.test
        assert misfit(test) < 0.035


def test_the_shipped_model_segments_a_measured_disc(shared):
    test = Helsinki(path=shared / "data/ct/htc2022", discs="ta", arc=30, start=100).splits.test
    solver = load("htc").solver
    solver.depth, solver.mirror = 10, False
    assert test.problem.quality(solver(test.problem), test.truth)["mcc"] > 0.97


def test_a_denser_disc_still_fits(folder, tmp_path):
    scan = loadmat(folder / "htc2022_07a_limited.mat", simplify_cells=True)["CtDataLimited"]
    savemat(tmp_path / "denser.mat", {"CtDataLimited": scan | {"sinogram": 1.04 * scan["sinogram"]}})
    assert reconstruct(tmp_path / "denser.mat", model="htc").summary["slices"][0]["fits"]
