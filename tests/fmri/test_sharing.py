"""What voxels learn from one another: shared responses, and TV across neighbours."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import distance_transform_cdt, gaussian_filter, gaussian_filter1d

from proxlab import InputError, deconvolve
from proxlab.apps.deconvolve.estimate import certified
from proxlab.problems.deconvolution import Design

BOXES = [(21, 24), (75, 12), (121, 30), (191, 16), (235, 26)]
ON = np.array([any(onset < 2 * t < onset + length for onset, length in BOXES) for t in range(150)])


def correlation(u, stimulus):
    return np.mean([np.corrcoef(row, stimulus)[0, 1] for row in u])


def shifted_bold(x, tr, stimulus):
    design = Design.of_scan(tr, x.shape[1])
    x = design.clean(design.centred(x))
    versions = x, gaussian_filter1d(x, 0.7), gaussian_filter1d(x, 1.4)
    return max(correlation(np.roll(bold, -lag, 1), stimulus) for bold in versions for lag in range(5))


def volume(response, noise, height):
    region = np.zeros((11, 9, 7), bool)
    region[2:5, 4:7, 1:4] = True
    x = noise(region.size, 150, 0.3).reshape(*region.shape, -1)
    x[region] += height * response(BOXES, 150, 2)
    return x, region


@pytest.mark.parametrize("kind", ["blocks", "events"])
def test_a_shared_response_beats_shifting_the_bold(response, noise, kind):
    on = ON if kind == "blocks" else noise(1, 150, seed=1)[0] > 0.7
    bold = response([(2 * frame - 1, 2) for frame in np.flatnonzero(on)], 150, 2)
    x = noise(120, 150, 0.3)
    x[:30] += 0.7 * bold / bold.std()
    result = deconvolve(x, tr=2)
    assert result.summary["shared_responses"] >= 1
    assert correlation(result.activity[:30], on) > shifted_bold(x[:30], 2, on) + 0.1
    assert result.gap.max() < 1e-8


def test_the_gap_of_flattened_activity_shows_a_wrong_prox(noise, monkeypatch):
    smooth = noise(5, 60, 0.8)
    assert certified.flattened(smooth, 0.05).gap.max() < 1e-10
    monkeypatch.setattr(certified, "prox_tv", lambda y, mu: y.mean(1, keepdim=True) + 0 * y)
    assert certified.flattened(smooth, 0.05).gap.min() > 0.1


def test_a_series_with_its_own_activity_keeps_it_among_others_that_share_theirs(response, noise):
    x = noise(60, 150, 0.3) + 2 * response(BOXES, 150, 2)
    x[0] = noise(1, 150, 0.3)[0] + 5 * response([(53, 20), (161, 20)], 150, 2)
    own = (np.abs(np.arange(150)[:, None] - [31.5, 85.5]) < 5).any(1)
    u = deconvolve(x, tr=2).activity[:1]
    assert correlation(u, own) > 0.75
    assert correlation(u, ON) < 0


def test_haxby_beats_shifting_the_bold_and_keeps_its_height_with_and_without_spatial(real):
    folder = real / "haxby2001"
    mask = nibabel.load(folder / "mask.nii.gz").get_fdata() > 0
    onsets = pd.read_csv(folder / "run-01_events.tsv", sep="\t").onset.to_numpy()
    since = np.arange(121)[:, None] * 2.5 + 5 - onsets
    on, design = ((since >= 0) & (since < 22.5)).any(1) * 1.0, Design.of_scan(2.5, 121)
    first = design.clean(nibabel.load(folder / "run-01_bold.nii.gz").get_fdata()[mask])
    best, leads = np.argsort([-np.corrcoef(row, design.convolved(on))[0, 1] for row in first])[:50], []
    [task] = design.clean(design.centred(design.convolved(on[None])))
    for run in (2, 3, 4):
        image = nibabel.load(folder / f"run-0{run}_bold.nii.gz")
        for spatial, sd in (0, 0), (None, 1):
            result = deconvolve(image, mask=mask, spatial=spatial)
            activity, fitted, given = (
                scan.get_fdata()[mask][best] for scan in (result.activity, result.fitted, image)
            )
            assert 0.85 < (fitted @ task).sum() / (given @ task).sum() < 1.1
            bold = gaussian_filter(image.get_fdata(), (sd, sd, sd, 0))[mask][best]
            leads.append(correlation(activity, on) - shifted_bold(bold, 2.5, on))
    assert np.reshape(leads, (3, 2)).mean(0).min() > 0.03


def test_the_means_of_a_few_regions_keep_their_height_where_they_have_events(real):
    """Four series are too few to make a shared response clear, but the last shows its blocks by itself."""
    folder = real / "haxby2001"
    mask = nibabel.load(folder / "mask.nii.gz").get_fdata() > 0
    x = nibabel.load(folder / "run-02_bold.nii.gz").get_fdata()[mask]
    x = pd.DataFrame(x).groupby(np.nonzero(mask)[0] // 10).mean().to_numpy()
    result = deconvolve(x, tr=2.5, confounds=folder / "run-02_motion.txt")
    fitted, given = result.design.clean(result.design.centred(np.array([result.fitted[-1], x[-1]])))
    assert result.detections[-1].any()
    assert fitted @ given / (fitted @ fitted) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("height", [1.2, 3, 10])
def test_spatial_helps_a_small_region_and_spreads_no_further_than_a_voxel(response, noise, height):
    x, region = volume(response, noise, height)
    alone, pooled = (deconvolve(x, tr=2, spatial=spatial) for spatial in (0, "auto"))
    gain = correlation(pooled.activity[region], ON) - correlation(alone.activity[region], ON)
    assert gain > (0.05 if height < 2 else -0.02)
    heights = pooled.activity[..., ON].mean(-1) - pooled.activity[..., ~ON].mean(-1)
    distance = distance_transform_cdt(~region, "taxicab")
    away = distance > 1
    assert abs(heights[distance == 2].mean()) < 0.02 * heights[region].mean()
    assert np.abs(heights[away]).mean() < 0.03 * heights[region].mean()
    assert pooled.detections[away].any(-1).mean() <= 0.05


def test_spatial_keeps_neighbours_at_their_own_heights(response, noise):
    heights = np.random.default_rng(0).choice([4, 8, 16], (4, 4, 3))
    x = heights[..., None] * response(BOXES, 150, 2) + noise(48, 150).reshape(4, 4, 3, -1)
    u = deconvolve(x, tr=2, spatial="auto").activity
    np.testing.assert_allclose(u[..., ON].mean(-1) - u[..., ~ON].mean(-1), heights, rtol=0.1, atol=0.8)


def test_spatial_follows_the_grid_and_stays_inside_the_mask(response, noise):
    x, _ = volume(response, noise, 2)
    mask = noise(1, x[..., 0].size, seed=1).reshape(x.shape[:3]) < 1
    u = deconvolve(x, tr=2, mask=mask, lam=0.1, spatial=1).activity
    x[~mask] = 1000 * noise((~mask).sum(), 150, seed=2)
    mirrored = deconvolve(x[::-1], tr=2, mask=mask[::-1], lam=0.1, spatial=1).activity[::-1]
    assert not u[~mask].any()
    assert (
        np.abs(mirrored - u).mean()
        < 0.1 * np.abs(u - deconvolve(x, tr=2, mask=mask, lam=0.1).activity).mean()
    )


def test_only_a_volume_with_no_lam_is_pooled_unasked(scan, write):
    path, table = write("scan.nii", scan), pd.DataFrame(scan.reshape(-1, 80).T)
    assert deconvolve(path).summary["spatial"] > 0
    assert deconvolve(path, lam=0.03, spatial="auto").summary["spatial"] > 0
    for bold, options in (
        (path, {"lam": 0.03}),
        (path, {"spatial": 0}),
        (scan, {}),
        (table, {"spatial": "auto"}),
    ):
        assert deconvolve(bold, tr=2, **options).summary["spatial"] == 0
    with pytest.raises(InputError, match="needs voxels on a grid"):
        deconvolve(table, tr=2, spatial=1)
