"""Grey pictures and curves for the preview and the page. Importing matplotlib would take longer than both."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

PERCENTILES = (0.1, 99.9)
"""Values beyond these are black and white, so that a few outliers do not flatten the rest."""


class Picture(NamedTuple):
    png: bytes
    black: float
    white: float

    @classmethod
    def of(cls, values: np.ndarray, longest: int, limits: tuple[float, float] | None = None) -> "Picture":
        """Each side that is longer than `longest` is averaged down to it."""
        size = min(values.shape[1], longest), min(values.shape[0], longest)
        small = np.asarray(Image.fromarray(np.float32(values)).resize(size, Image.Resampling.BOX))
        limits, file = limits or usual_range(small), io.BytesIO()
        grey(small, limits).save(file, "png", compress_level=1)
        return cls(file.getvalue(), *limits)


class Curve(NamedTuple):
    points: list[list[float]]
    """From left to right, as shares of the chart's width and height."""
    mark: float
    """The share of the width at which a line is drawn."""
    left: float
    right: float
    bottom: float
    top: float

    @classmethod
    def through(cls, across: Any, up: Any, mark: float) -> "Curve | None":
        """None unless two points are finite."""
        points = np.array([across, up], float).T
        points = points[np.isfinite(points).all(1)]
        if len(points) < 2:
            return None
        left, right = min(points[:, 0].min(), mark), max(points[:, 0].max(), mark)
        bottom, top = min(points[:, 1].min(), 0), points[:, 1].max()
        width, height = right - left or 1, top - bottom or 1
        shares = (points[points[:, 0].argsort()] - [left, bottom]) / [width, height]
        return cls(shares.tolist(), (mark - left) / width, left, right, bottom, top)


def usual_range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, PERCENTILES)
    return float(low), float(high)


def symmetric_range(values: np.ndarray) -> tuple[float, float]:
    """With 0 as the middle grey."""
    most = usual_range(np.abs(values))[1]
    return -most, most


def grey(values: np.ndarray, limits: tuple[float, float]) -> Image.Image:
    low, high = limits
    return Image.fromarray((255 * np.clip((values - low) / (high - low or 1), 0, 1)).round().astype(np.uint8))
