"""Frames that must stay out of the fit: dummy volumes and spikes.

Dummy volumes and spikes stand out in many series at once. So can a strong response to a task, but it has
passed through the HRF, and cannot come and go as abruptly.
"""

from itertools import product

import numpy as np
from scipy.ndimage import find_objects, label, maximum_filter1d, median_filter, shift

from proxlab.io.gaps import bridged
from proxlab.ops.arrays import evenly
from proxlab.problems.deconvolution import TINY, Design

SAMPLE = 500
"""How many series are searched for outliers."""
SD_OF_MEDIAN_SIZE, SD_OF_SIZE = 1.4826, 0.6
"""For Gaussian noise: its SD over its median absolute value, and the SD of that value over its SD."""

SETTLING_SECONDS, SETTLING_FRAMES = 15.0, 8
"""Dummy volumes end within the longer of these."""
SLOWEST_T1 = 5.0
"""Seconds. The excess of a dummy volume decays at least this fast, even in cerebrospinal fluid."""
DUMMY_SDS, TAIL_SDS = 5.0, 3.0
"""By how many standard deviations the first frame must stand out, and then those after it."""

AROUND_SECONDS, AROUND_FRAMES = 5.0, 5
"""A frame is compared with the median of those within the longer of these."""
LEAST_JUMP = 1.4
"""Every spike changes the series this many times more than a usual frame does: a quick first test."""
SPIKE_SDS = 7.0
SPIKE_RATIO = 2.5
"""A spike deviates by SPIKE_SDS, and this many times as far as a usual frame. Over many series, the first
alone would catch frames that are only slightly worse than the rest."""
LARGEST_VOTE = 12.0
"""A series' deviation is capped at this many standard deviations, so that one series cannot make a spike."""
BESIDE_A_SPIKE, PASSES = 0.3, 3
"""A spike makes its neighbours deviate too. One under this share of its height waits for the next pass."""
ABRUPT_SHARE = 0.7
"""The series must hold this share of the rapid change that the spike alone would cause."""
OVERSHOOT = 0.35
"""A spike is at least this share of the swing of the frames around it."""
STEEP_QUANTILE = 0.95
"""Among the changes from frame to frame, the edges of blocks reach this quantile."""
SUBFRAMES = (-0.5, -0.25, 0, 0.25)
"""A response need not peak at a frame."""
RESPONSE_SHARE = 0.7
"""A response fits well if it explains this share of the variance around it."""
MARGIN = 1.4
"""An artefact is this many times as abrupt as the most abrupt response."""


def outliers(series: np.ndarray, columns: np.ndarray, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The dummy volumes and spikes among the frames that count, judged on `columns` of (frames, series)."""
    known, kernel, tr = design.fit, design.kernel, design.tr
    x = bridged(np.where(known, series[:, evenly(columns, SAMPLE)].T, np.nan))
    x /= _noise(x[:, known])
    first = known.argmax()
    steady = first + _count_dummies(x[:, first:].mean(0), kernel, tr)
    spikes = np.zeros(len(known), bool)
    for _ in range(PASSES):
        found = _spikes(x[:, steady:], known[steady:], kernel, tr)
        if not found.any():
            break
        spikes[steady:] |= found
        x[:, steady:] = bridged(np.where(spikes, np.nan, x)[:, steady:])
    return known & (np.arange(len(known)) < steady), known & spikes


def _noise(x: np.ndarray) -> np.ndarray:
    """Each row's standard deviation from frame to frame, which neither spikes nor slow signals inflate."""
    changes = np.abs(np.diff(x)) / 2**0.5
    # Whole numbers or a simulation without noise may stand still for most frames.
    sd = np.maximum(SD_OF_MEDIAN_SIZE * np.median(changes, axis=1), 0.1 * changes.mean(1))
    return np.where(sd > 0, sd, 1)[:, None]


def _count_dummies(mean: np.ndarray, kernel: np.ndarray, tr: float) -> int:
    """How many frames at the start of the mean series are brighter, and settle too fast for a response."""
    most = min(max(round(SETTLING_SECONDS / tr), SETTLING_FRAMES), len(mean) // 3)
    if not most:
        return 0
    sd = _noise(mean[None]).item()
    height = mean[: most + 1] - np.median(mean[most // 2 : 2 * most])
    falls, height = -np.diff(height), height[:-1]
    if height[0] <= DUMMY_SDS * sd:
        return 0
    apart, least_decay = height > TAIL_SDS * sd, 1 - np.exp(-tr / SLOWEST_T1)
    if falls[0] > max(least_decay * height[0], TAIL_SDS * sd):
        # A response may follow at once, so the dummies end where the decay does.
        return _leading(apart & (falls > least_decay * height / 2))
    # They may also be equally bright, and end all at once.
    count = int(falls[: _leading(apart)].argmax()) + 1
    sharpest = min(MARGIN * kernel.max(), ABRUPT_SHARE) * height[:count].max()
    return count if falls[count - 1] > max(sharpest, DUMMY_SDS * sd) else 0


def _leading(flags: np.ndarray) -> int:
    return int(np.logical_and.accumulate(flags).sum())


def _spikes(x: np.ndarray, known: np.ndarray, kernel: np.ndarray, tr: float) -> np.ndarray:
    """Runs of frames far from the running median of x (series, frames), and too abrupt for a response."""
    spikes = np.zeros(len(known), bool)
    jumps = np.abs(np.diff(x)).mean(0)
    if jumps.max() < LEAST_JUMP * np.median(jumps):
        return spikes
    reach = max(round(AROUND_SECONDS / tr), AROUND_FRAMES)
    deviation = x - np.array([median_filter(row, 2 * reach + 1, mode="mirror") for row in x])
    size = np.minimum(np.abs(deviation), LARGEST_VOTE).mean(0)
    usual = np.median(size[known])
    sd = max(SD_OF_MEDIAN_SIZE * np.median(np.abs(size[known] - usual)), SD_OF_SIZE / len(x) ** 0.5)
    suspects = size > max(usual + SPIKE_SDS * sd, SPIKE_RATIO * usual)
    sharpest = MARGIN * _roughness(kernel[None])
    height = np.linalg.norm(deviation, axis=0)
    suspects &= height > BESIDE_A_SPIKE * maximum_filter1d(height * suspects, 3)
    for (run,) in find_objects(label(suspects)[0]):
        # A running median also cuts the corners of smooth responses. Third differences, which are near 0 on
        # anything smooth, show whether the series really holds the abrupt deviation.
        around = slice(max(run.start - 3, 0), run.stop + 3)
        alone = np.zeros_like(x[:, around])
        alone[:, run.start - around.start : run.stop - around.start] = deviation[:, run]
        expected, seen = np.diff(alone, 3), np.diff(x[:, around], 3)
        present = np.vdot(expected, seen) > ABRUPT_SHARE * np.vdot(expected, expected)
        if present and _roughness(deviation[:, run]) > sharpest:
            pattern = deviation[:, run.start + size[run].argmax()]
            spikes[run] = _is_large(pattern, x, run) and not _is_response(pattern @ x, run, reach, kernel)
    return spikes


def _is_large(pattern: np.ndarray, x: np.ndarray, run: slice) -> bool:
    """Whether a suspect, whose deviation in each series is `pattern`, is large beside the changes near it.

    The overshoot of a strong block is sharp too, and so is an edge that the scan's end cuts short.
    """
    course = pattern @ x
    if run.stop == len(course):
        return bool(pattern @ pattern > MARGIN * np.quantile(np.abs(np.diff(course)), STEEP_QUANTILE))
    return bool(pattern @ pattern > OVERSHOOT * np.ptp(course[max(run.start - 3, 0) : run.stop + 3]))


def _is_response(course: np.ndarray, run: slice, reach: int, kernel: np.ndarray) -> bool:
    """Whether, near the frames of `run`, one brief response fits `course` well, and better than a box."""
    frames = np.arange(max(run.start - reach, 0), min(run.stop + reach, len(course)))
    lasting = [np.convolve(kernel, np.ones(length)) for length in range(1, run.stop - run.start + 1)]
    responses = [
        np.interp(frames - peak + shape.argmax(), np.arange(len(shape)), shift(shape, late), 0, 0)
        for shape, late, peak in product(lasting, SUBFRAMES, range(run.start, run.stop))
    ]
    shapes = np.array([course[frames], (frames >= run.start) & (frames < run.stop), *responses])
    shapes -= shapes.mean(1, keepdims=True)
    box, *others = (shapes[1:] @ shapes[0]) ** 2 / (np.square(shapes[1:]).sum(1) + TINY)
    return bool(max(others) >= max(box, RESPONSE_SHARE * np.square(shapes[0]).sum()))


def _roughness(shapes: np.ndarray) -> float:
    """The energy of the third differences of rows that rise from zero and return to it, over their own."""
    return float(np.square(np.diff(np.pad(shapes, ((0, 0), (3, 3))), 3)).sum() / np.square(shapes).sum())
