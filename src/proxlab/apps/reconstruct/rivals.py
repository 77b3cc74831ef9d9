"""Other angles that a scan may really have. These are only suggestions: held-out views judge them.

Each function takes one sinogram (views, bins) and its angles in degrees.
"""

from collections.abc import Iterator

import numpy as np

from proxlab.apps.reconstruct.axis import shadow_of
from proxlab.apps.reconstruct.mirror import mirror_errors
from proxlab.apps.reconstruct.sketch import in_cells, spread

SPANS = np.arange(30.0, 730.0)
"""The spans, in degrees, that are tried against the views' moments."""
USUAL_SPANS = (90, 120, 150, 180, 360)
SAME_SPAN = 0.007
"""A span within this share of the given one, about a degree, is no rival."""
HARMONICS = {1: (0, 1), 2: (0, 2), 3: (1, 3), 4: (0, 2, 4)}
"""The centre of mass and the central moments of a parallel view hold only these multiples of its angle."""
EVIDENCE = 10.0
"""The logarithm of the likelihood ratio above which a span is worth a trial."""
MOST_VIEWS = 200
MIRROR_CELLS, LIKENESS_CELLS = 128, 24
"""The cells in which views are mirrored, and compared. In few cells, noise hardly sets two views apart."""
SHORTER = 0.85
"""Another order is worth a trial if it makes the path from view to view this much shorter."""


def stretched(degrees: np.ndarray, span: float) -> np.ndarray:
    return degrees.min() + (degrees - degrees.min()) * span / np.ptp(degrees)


def span_by_moments(x: np.ndarray, degrees: np.ndarray) -> list[float]:
    """For an object that stays on the detector: the span over which its moments turn as they must."""
    views = spread(degrees, MOST_VIEWS)
    x, degrees = shadow_of(x[views].astype(float)), degrees[views]
    if len(x) < 8 or x.sum(1).min() <= 0:
        return []
    weights, bins = x / x.sum(1, keepdims=True), np.linspace(-1, 1, x.shape[1])
    centres = weights @ bins
    spans = np.r_[np.ptp(degrees), SPANS]
    angles = np.radians(np.outer(spans, stretched(degrees - degrees.min(), 1)))
    surprise = np.zeros(len(spans))  # minus the log likelihood of each span
    for order, harmonics in HARMONICS.items():
        moments = centres if order == 1 else (weights * (bins - centres[:, None]) ** order).sum(1)
        waves = [np.cos(k * angles) for k in harmonics] + [np.sin(k * angles) for k in harmonics if k]
        basis = np.linalg.qr(np.stack(waves, -1)).Q
        residuals = moments - (basis @ (moments @ basis)[..., None])[..., 0]
        surprise += len(x) / 2 * np.log((residuals**2).mean(1) + 1e-14)
    best = int(surprise.argmin())
    return [float(spans[best])] if surprise[0] - surprise[best] > EVIDENCE else []


def span_by_mirror(x: np.ndarray, degrees: np.ndarray) -> list[float]:
    """For any object: the span that puts the first views 180° before the views that mirror them best."""
    views = spread(degrees, MOST_VIEWS)
    x, degrees = in_cells(x[views], MIRROR_CELLS), degrees[views]
    pairs = max(1, len(x) // 30)
    lags = range(max(1, len(x) // 4), len(x) - pairs + 1)
    errors = [mirror_errors(x[:pairs], x[lag : lag + pairs]).min() for lag in lags]
    best = lags[int(np.argmin(errors))]
    matches = x[best : best + pairs]
    apart = np.mean(degrees[best : best + pairs] - degrees[:pairs])
    # The last lag wins wherever the views end short of the mirror image. And a symmetric object repeats its
    # views sooner, but then they match without the mirror too.
    if apart <= 0 or best == lags[-1] or mirror_errors(x[:pairs], matches[:, ::-1]).min() < 1.5 * min(errors):
        return []
    return [float(np.ptp(degrees) * 180 / apart)]


def other_orders(x: np.ndarray, degrees: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The same angles dealt out differently, where that makes neighbours in angle clearly more alike."""
    x = in_cells(x, LIKENESS_CELLS)
    limit = SHORTER * _path(x, degrees)
    if _path(x, np.sort(degrees)) < limit:
        yield "the views seem to be in the order of rising angles, unlike their list", np.sort(degrees)
    elif _has_closer_neighbours(x, degrees) and _path(x, chained := _chained(x, degrees)) < limit:
        yield "the views seem to be in another order than their angles", chained


def is_erratic(x: np.ndarray, degrees: np.ndarray) -> bool:
    """Whether neighbouring views differ in shape nearly as much as any two. Flicker does not count."""
    shapes = in_cells(x, LIKENESS_CELLS)
    shapes -= shapes.mean(1, keepdims=True)
    return bool(_path(shapes, degrees) > np.sum((shapes - shapes.mean(0)) ** 2))


def _steps(x: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(x[np.argsort(degrees, kind="stable")], axis=0), axis=1)


def _path(x: np.ndarray, degrees: np.ndarray) -> float:
    """Squares make one leap count for more than many small steps."""
    return float(np.sum(_steps(x, degrees) ** 2))


def _has_closer_neighbours(x: np.ndarray, degrees: np.ndarray) -> bool:
    """Whether some view is far more like two others than like its neighbour in angle."""
    order, steps = np.argsort(degrees, kind="stable"), _steps(x, degrees)
    suspects = np.argsort(steps)[-3:]
    second_nearest = np.sort(np.linalg.norm(x[order[suspects], None] - x, axis=2), 1)[:, 2]
    return bool((steps[suspects] > 2 * second_nearest).any())


def _chained(x: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """The angles in the order that chains the views by likeness."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    # The chain costs the cube of its length, so the other views join the link that they are most like.
    links = x[spread(degrees, MOST_VIEWS)]
    links = links[leaves_list(linkage(links, "single", optimal_ordering=True))]
    place = ((links**2).sum(1) - 2 * x @ links.T).argmin(1)
    return np.sort(degrees)[np.argsort(np.argsort(place, kind="stable"))]
