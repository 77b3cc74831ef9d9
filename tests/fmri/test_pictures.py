"""What the report of a scan draws."""

import nibabel
import numpy as np
import pytest

from proxlab import deconvolve
from proxlab.apps.deconvolve.layouts import Volume
from proxlab.apps.deconvolve.report import pictures
from proxlab.io.timing import Timing


@pytest.mark.parametrize("n_slices", [1, 3])
def test_an_oblique_scan_is_drawn_in_whole_slices_with_left_on_the_left(scan, n_slices):
    bold = scan[:, :, np.arange(n_slices) % 2]
    bold[0] *= 10  # the rightmost voxels, as the first axis points left
    tilt = nibabel.eulerangles.euler2mat(x=0.4)
    image = nibabel.Nifti1Image(bold, nibabel.affines.from_matvec(tilt * [-2, 2, 3]))
    result = deconvolve(image, tr=2, lam=0.05, mask=np.ones(bold.shape[:3], bool))
    figure = pictures.maps(result.layout, result.voxels)
    drawn = [plane.get_array() for axes in figure.axes for plane in axes.images]
    assert [plane.count() for plane in drawn] == [12] * 3 * n_slices
    spread, detections = drawn[n_slices], np.ma.stack(drawn[2 * n_slices :])
    assert (spread.argmax(1) == 3).all()
    assert detections.round().sum() == np.count_nonzero(result.detections.dataobj) > 0
    assert not (figure.axes[-1].get_yticks() % 1).any()


def test_the_markers_of_a_sample_series_are_its_detections(scan):
    result = deconvolve(scan[0, 0, :1], tr=2)
    figure = pictures.samples(result.layout, result.voxels, result.summary)
    lines = {line.get_label(): line for line in figure.axes[0].lines}
    for sign, name in (1, "Significant rise"), (-1, "Significant fall"):
        frames = np.flatnonzero(result.detections[0] == sign)
        assert len(frames) and lines[name].get_xdata().tolist() == (2 * frames).tolist()


@pytest.mark.parametrize(
    ("side", "levels"), [(10, [1, 3, 5, 7, 9, 11, 13, 15]), (48, [1, 4, 8, 11, 14]), (100, [2, 6, 10, 14])]
)
def test_a_larger_volume_shows_fewer_slices_along_the_axis_that_points_up(side, levels):
    mask = np.ones((side, 16, side), bool)
    layout = Volume(1, Timing(2, "given", 0), mask, nibabel.Nifti1Image(mask * 1.0, np.eye(4)[[0, 2, 1, 3]]))
    shown = np.isin(np.arange(mask.size), layout.shown(np.arange(mask.size)))
    drawn = layout.map(shown, "shown").get_fdata()
    assert np.flatnonzero(drawn.all((0, 2))).tolist() == levels and drawn.sum() == len(levels) * side**2
