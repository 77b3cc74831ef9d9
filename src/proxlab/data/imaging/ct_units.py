"""What the values of a NIfTI or picture file mean, which unlike DICOM it does not say."""

from typing import Any

import numpy as np

from proxlab.errors import InputError

OFFSETS = (0, 1024, 2048, 3024, 32768)
"""What is commonly added to Hounsfield units: to lift air, or a scanner's padding, or any int16 above 0."""
AIR, SOFT_TISSUE, BONE = (-1100, -800), (-150, 150), (500, 800)
"""In Hounsfield units."""
BELOW_TISSUE = -500
"""No tissue but lung is this low, so an image that stays above it has lost its air to a window."""
SCANNER_CEILING = 2900
"""Scanners that store 12 bits saturate near 3000 HU. Values cut off below this were cut by a window."""
WIDEST_WINDOW = 1500
"""A window is a range of Hounsfield units chosen for display. None that leaves out air is wider than this."""
PRESENT = 0.01
"""The share of an image from which a material counts as present."""
PILE, LARGEST_GAP = 3, 100
"""A cut-off level is 3 times as frequent as those just below it, and within 100 HU of the next."""
SAMPLE = 2**16
"""About how many of a file's values are looked at."""
FEW_LEVELS = 32
"""An image with no more levels than this was drawn, not measured."""


def sample_of(images: list[np.ndarray]) -> np.ndarray:
    """Values from all over the images. The stride is odd, so that it does not keep to a few columns."""
    stride = sum(image.size for image in images) // SAMPLE | 1
    return np.concatenate([image.ravel("K")[::stride] for image in images])


def hounsfield_offset(
    images: list[np.ndarray], sample: np.ndarray, name: object, given: Any = None
) -> float | None:
    """The value of water; or None for values in proportion to attenuation. `given` is the user's word."""
    if given is not None:
        return None if given == "none" else given
    low, high = float(sample.min()), max(float(image.max()) for image in images)
    if low == sample.max():
        return None
    unpadded = sample[sample > low]  # the lowest value may be padding, or else the air itself
    offset = _offset_showing_a_body(unpadded, unpadded)
    if offset is None:
        offset = _offset_showing_a_body(sample, unpadded)
    # Slices beyond the body show no tissue, but these two ranges leave no doubt.
    if offset is None and low < BELOW_TISSUE:
        offset = 0
    if offset is None and -4000 < low - OFFSETS[-1] < BELOW_TISSUE:
        offset = OFFSETS[-1]

    def doubt(cause: str) -> InputError:
        return InputError(
            f"{name} holds values from {low:g} to {high:g}, {cause}; export it in full Hounsfield units, or "
            "set data.hounsfield_offset to the value of water, or to none if the values are attenuation"
        )

    piled_at_low = _share(sample, (low, low)) > 5 * PRESENT
    measured = len(np.unique(sample)) > FEW_LEVELS
    if offset is not None:
        floor, ceiling = low - offset, high - offset
        chosen_ends = floor == -ceiling or floor % 100 == ceiling % 100 == 0
        if measured and ceiling < SCANNER_CEILING and _is_cut_off(images, high, chosen_ends):
            raise doubt("with bone cut off as by a window")
        if measured and floor > AIR[1] and piled_at_low:
            raise doubt("with air cut off as by a window")
        return offset
    # The noise of a reconstruction reaches a little below 0, but neither far nor to one value.
    if np.quantile(sample, 0.01) < -0.1 * high or (low < -0.01 * high and piled_at_low):
        raise doubt("as if windowed or centred")
    # A window that was rescaled to 255 is an ordinary picture; one from 0 to 80 still has the look of HU.
    like_a_window = measured and FEW_LEVELS < high < WIDEST_WINDOW and high != 255
    if like_a_window and piled_at_low and _is_cut_off(images, high):
        raise doubt("cut off at both ends as by a window")
    if high > 255 and low > 0.2 * high:
        raise doubt("as if shifted by an unknown offset")
    return None


def looks_like_labels(images: list[np.ndarray], sample: np.ndarray) -> bool:
    """Few levels; or small whole numbers in flat regions, as where a hundred organs are labelled."""
    if len(np.unique(sample)) <= FEW_LEVELS:
        return True
    middle = images[len(images) // 2]
    flat = (middle[1:] == middle[:-1]).mean() > 0.9
    return bool(flat and sample.max() < 128 and (sample % 1 == 0).all())


def attenuation(hounsfield: np.ndarray) -> np.ndarray:
    """LoDoPaB's scale: attenuation over that of 3071 HU. Air and the padding below it become 0.

    Per metre, water attenuates by 20, each unit adds 0.01998, and 3071 HU make 81.35858.
    """
    return np.clip((20 + 0.01998 * hounsfield) / 81.35858, 0, 1).astype(np.float32)


def _offset_showing_a_body(sample: np.ndarray, unpadded: np.ndarray) -> int | None:
    """The first offset that gives air, next to nothing below it, and far more soft tissue than bone."""
    for offset in OFFSETS:
        air, tissue, bone = (_share(sample - offset, band) for band in (AIR, SOFT_TISSUE, BONE))
        below_air = _share(unpadded - offset, (-np.inf, AIR[0]))
        if air > PRESENT and tissue > max(PRESENT, 3 * bone) and below_air < air / 4:
            return offset
    return None


def _is_cut_off(images: list[np.ndarray], high: float, chosen_ends: bool = False) -> bool:
    """Whether values run up to the highest one and pile up there, rather than thin out towards it.

    Every pixel counts, since a wide window cuts few. Where the range has `chosen_ends`, such as
    -1000 and 1000, two pixels are a pile.
    """
    brightest = np.concatenate([image[image > high - LARGEST_GAP] for image in images])
    _, counts = np.unique(brightest, return_counts=True)
    if len(counts) == 1:
        return False  # a phantom's insert of one density
    return bool(counts[-1] > (1 if chosen_ends else PILE * counts[-10:-1].max()))


def _share(sample: np.ndarray, band: tuple[float, float]) -> float:
    return np.count_nonzero((sample >= band[0]) & (sample <= band[1])) / max(len(sample), 1)
