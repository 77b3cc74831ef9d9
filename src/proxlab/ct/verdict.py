"""Refusing an image that does not explain its sinogram, and naming the likely cause."""

from dataclasses import dataclass, replace
from typing import Any

from proxlab.ct.axis import find_center, is_cut_off
from proxlab.ct.misfit import Fit, rough_misfit
from proxlab.ct.scan import Scan
from proxlab.errors import InputError
from proxlab.problems.tomography import Tomography

NOISE_MULTIPLE = 2


@dataclass
class Judge:
    """A misfit is too large if it is over twice the noise and over `max_misfit` of the stack's signal."""

    scan: Scan
    probe: Tomography
    max_misfit: float

    def require_geometry(self) -> None:
        fit = rough_misfit(self.probe)
        if not self._fits(fit):
            worst = int(fit.misfit.argmax())
            self._refuse("any image", float(fit.misfit[worst]), float(fit.noise[worst]), self._likely_cause())

    def require_slice(self, index: int, record: dict[str, Any], cause: str) -> None:
        if self._too_large(record["misfit"], record["noise"]):
            cause = f"depth= is too small, or {cause}" if record["converged"] is False else cause
            self._refuse(f"slice {index}", record["misfit"], record["noise"], cause)

    def _too_large(self, misfit: float, noise: float) -> bool:
        return not misfit <= max(NOISE_MULTIPLE * noise, self.max_misfit * self.scan.strength.max())

    def _fits(self, fit: Fit) -> bool:
        # One faulty slice says nothing about the geometry, and is named when its turn comes.
        return not all(map(self._too_large, fit.misfit.tolist(), fit.noise.tolist()))

    def _refuse(self, what: str, misfit: float, noise: float, cause: str) -> None:
        share = misfit / self.scan.strength.max()
        raise InputError(
            f"the misfit of {what} is {share:.1%} of the signal and {misfit / max(noise, 1e-30):.1f} "
            f"times the noise: {cause} (max_misfit= raises the limit)"
        )

    def _likely_cause(self) -> str:
        radon, x = self.probe.operator, self.probe.x
        if x.sum() < 0:
            return "the line integrals are negative, so check their sign, or flat= and dark="
        last = float(self.scan.angles[-1] - self.scan.angles[0])
        guesses = {"the axis seems to be elsewhere, so set center={center:.2f}": radon}
        if self.scan.angles_from == "the default":
            for span, advice in (2, f"0:{2 * last:g}"), (2 * 180 / last, "0:360"), (180 / last, "0:180"):
                guess = replace(radon, angles=span * (radon.angles - radon.angles[0]))
                guesses[f"the views seem to span {round(span) * 180}°, so set angles={advice}"] = guess
        for cause, guess in guesses.items():
            try:
                center, _ = find_center(Tomography(guess, x))
            except InputError:
                continue
            if self._fits(rough_misfit(Tomography(replace(guess, center=center), x))):
                return cause.format(center=center)
        if is_cut_off(x.mean(0)):
            return (
                "the views do not fall to zero at their edges, so the object is wider than the image, "
                "or flat=, input=, angles= or layout= is wrong"
            )
        return (
            "the angles are probably wrong, so check angles= and layout=; only parallel beams are supported"
        )
