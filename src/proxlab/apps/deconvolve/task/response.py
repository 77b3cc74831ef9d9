"""What task timings say of a scan: the shape of its response, and how late its activity is."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from proxlab.apps.deconvolve.task.events import Events, Timings
from proxlab.apps.deconvolve.task.regression import Regression
from proxlab.apps.deconvolve.task.responsive import FURTHEST, Responsive, Task, find_responsive
from proxlab.apps.deconvolve.task.stimulus import Stimulus
from proxlab.problems.deconvolution import TINY, Design
from proxlab.problems.hrf import UNDERSHOOT, Shape, double_gamma

WIDTHS, UNDERSHOOTS = (0.65, 2.0), (0.0, 0.5)
"""The bounds of a fitted response."""
WIDTH_SD, UNDERSHOOT_SD = 0.25, 0.15
"""Of a prior around the canonical response, for designs that show little of its shape, as long blocks do."""
MOST_EARLY = 0.1
"""A fitted response is not used if more than this share of it comes before its cause."""
NEARBY = 4.0
"""The fit and the lag are sought this many seconds to either side of the delay that the BOLD shows."""
BEFORE, AFTER, LONGEST = 12.0, 24.0, 60.0
"""Averages run from BEFORE an onset to AFTER the event's end, but follow no event for longer than LONGEST."""
SIGN = "seconds by which the activity follows the timings; negative if it comes first"


class FittedShape(NamedTuple):
    shape: Shape | None
    not_used: str | None = None
    """Why the canonical response was kept, if it was."""

    @property
    def used(self) -> Shape | None:
        return None if self.not_used else self.shape

    def summary(self, tr: float) -> dict[str, Any]:
        values = self.shape._asdict() if self.shape else dict.fromkeys(Shape._fields)
        return values | {"not_used": self.not_used, "canonical_kernel": double_gamma(tr).tolist()}


class TaskResponse:
    """Built from the series before they are solved, which it leaves as they are."""

    def __init__(
        self, events: Events, times: np.ndarray, design: Design, series: np.ndarray, columns: np.ndarray
    ) -> None:
        self.events, self.times = events, times
        self.task = Task(Stimulus(events, times, design.tr), design)
        self.found: Responsive = find_responsive(self.task, series, columns)

    @property
    def doubt(self) -> str | None:
        """Why neither a lag nor a shape can be given."""
        if self.found.delay is None:
            return "no series responds clearly to the timings"
        if abs(self.found.delay) > FURTHEST:
            return f"the BOLD is more than {FURTHEST} s out of step with the timings"
        return None

    def fit_shape(self) -> FittedShape:
        """One shape for all responsive series. Each has its own noise, and a height for each trial type."""
        from scipy.optimize import minimize  # only now, as it is slow to import

        delay, pieces = self.found.delay, self.task.pieces
        if self.doubt or delay is None:
            return FittedShape(None, self.doubt)
        bold = pieces.cosines(self.found.bold)
        # Neighbouring series share their noise, so n of them count as √n.
        frames = pieces.degrees * len(bold) ** 0.5

        def cost(values: np.ndarray, regression: Regression) -> float:
            """The negative log posterior, over the number of frames."""
            shape = Shape(*values)
            prior = (np.log(shape.width) / WIDTH_SD) ** 2 + (
                (shape.undershoot - UNDERSHOOT) / UNDERSHOOT_SD
            ) ** 2
            return (np.log1p(-regression(self.task.regressors(shape.at)).share).mean() + prior / frames) / 2

        shape, regression = Shape(delay), Regression(bold, bold, pieces)
        bounds = [(delay - NEARBY, delay + NEARBY), WIDTHS, UNDERSHOOTS]
        for _ in range(2):  # the noise is what the fit before leaves
            regressors = self.task.regressors(shape.at)
            regression = Regression(bold, bold - regression(regressors).heights @ regressors, pieces)
            shape = Shape(*minimize(cost, shape, (regression,), "L-BFGS-B", bounds=bounds).x.tolist())
        if shape.early > MOST_EARLY:
            cause = f"{shape.early:.0%} of the fitted response comes before its event"
            return FittedShape(shape, f"{cause}, so the onsets may be about {-shape.delay:.0f} s late")
        return FittedShape(shape)

    def summary(self, activity: np.ndarray, kernel: np.ndarray) -> dict[str, Any]:
        """`activity` is (frames, series), solved with the HRF `kernel`."""
        u = activity[:, self.found.columns].T.astype(np.float64)
        u = _standardised(u - u.mean(1, keepdims=True))
        doubt = self.doubt or (None if u.any() else "the activity is flat")
        return {
            "lag": None if doubt else self._lag(u, kernel),
            "lag_note": doubt or SIGN,
            "responsive_series": 0 if self.found.delay is None else len(u),
            "event_locked": self._event_locked(u),
        }

    def _lag(self, u: np.ndarray, kernel: np.ndarray) -> float:
        """The shift of the timings that correlates best with the activity, over the responsive series."""
        design, heights = self.task.design, np.asarray(self.found.heights)
        u = self.task.pieces.cosines(u)
        # Blurred, the timings can be moved by less than a frame without changing their form.
        blur = partial(_bell, max(1.0, 0.6 * design.tr))
        expected = Shape(self.found.delay or 0).peak - design.tr * kernel.argmax()
        reach = NEARBY + design.tr / 2

        def match(lag: float) -> float:
            regressors = self.task.regressors(partial(blur, lag))
            squares = np.vecdot(heights @ (regressors @ regressors.T), heights).clip(TINY)
            return (np.vecdot(heights, u @ regressors.T) / np.sqrt(squares)).sum()

        coarse = max(expected + np.arange(-reach, reach, 0.5), key=match)
        return round(float(max(coarse + np.linspace(-0.5, 0.5, 21), key=match)), 2) + 0.0

    def _event_locked(self, u: np.ndarray) -> dict[str, Any]:
        """For each trial type, the mean over events and series, in standard deviations of a series."""
        design = self.task.design.with_trends()
        bold = _standardised(design.clean(design.centred(self.found.bold)))
        means = {"bold": bold.mean(0), "activity": design.counted(u).mean(0)}
        averages = {}
        for name, events in self.events.by_type().items():
            duration = float(np.median(events.duration))
            seconds = np.arange(-BEFORE, min(duration, LONGEST) + AFTER, 0.5)
            at = events.onset[:, None] + seconds
            seen = (at >= self.times[0]) & (at <= self.times[-1])
            if (covered := seen.any(0)).any():
                averages[name] = {"events": int(seen.any(1).sum()), "duration": duration}
                curves = {"seconds": seconds[covered]}
                for key, mean in means.items():
                    around = np.interp(at[:, covered], self.times[design.fit], mean)
                    curves[key] = around.mean(0, where=seen[:, covered])
                averages[name] |= {key: values.round(4).tolist() for key, values in curves.items()}
        return averages


def no_lag(timings: Timings) -> dict[str, Any]:
    """In place of `TaskResponse.summary`, for a scan with no timings or no series to solve."""
    cause = "no series was solved" if timings.events else "there are no timings"
    return {"lag": None, "lag_note": cause, "responsive_series": None, "event_locked": None}


def _standardised(x: np.ndarray) -> np.ndarray:
    return x / (x.std(1, keepdims=True) + TINY)


def _bell(width: float, centre: float, seconds: np.ndarray) -> np.ndarray:
    return np.exp(-(((seconds - centre) / width) ** 2) / 2)
