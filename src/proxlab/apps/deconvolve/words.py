"""The words and patterns that a key takes in place of a file or a number. Imports nothing heavy."""

import glob
import os
from typing import Any

FILE_KEYS = ("mask", "atlas", "confounds", "events", "hrf")
WORDS = {"confounds": ("auto", "none"), "events": ("auto",), "hrf": ("fit",), "spatial": ("auto",)}


def is_word(key: str, value: Any) -> bool:
    return isinstance(value, str) and value in WORDS.get(key, ())


def is_pattern(path: str) -> bool:
    """It has wildcards, and is not itself a file's name, as `run[1].nii` may be."""
    return glob.has_magic(path) and not os.path.lexists(path)
