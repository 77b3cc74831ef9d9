"""An image of any kind as something that a screen can show."""

import numpy as np


def as_picture(image: np.ndarray) -> np.ndarray:
    """A complex image by its magnitude, three channels as colour (h, w, 3), and others by their mean."""
    image = np.abs(image) if np.iscomplexobj(image) else image
    if image.ndim == 2:
        return image
    return np.moveaxis(image, 0, 2) if len(image) == 3 else image.mean(0)


def middle_slice(volume: np.ndarray) -> np.ndarray:
    return volume[len(volume) // 2]
