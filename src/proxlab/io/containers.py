"""A scan, a field or angles from an HDF5 or MATLAB file, by whichever convention the file follows."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from proxlab.errors import InputError, require
from proxlab.io import exchange, hdf5, helsinki, matlab, named_arrays, nxtomo
from proxlab.io.named_arrays import Arrays
from proxlab.io.recording import Recording
from proxlab.io.stacks import size_of


class Container:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        self.is_matlab = path.suffix.lower() == ".mat"
        self.arrays, self.missing = (
            (matlab.open_arrays(path, stack), []) if self.is_matlab else hdf5.open_arrays(path, stack)
        )

    def scan(self, name: str | None, key: str = "dataset=") -> Recording:
        """`name` is needed if several arrays may be the scan. `key` tells the user how to give it."""
        arrays = self.arrays
        name = self._chosen(name, self._scans(), "the scan", key)
        if name == exchange.DATA:
            return exchange.read_exchange(arrays)
        if helsinki.is_sinogram(arrays, name):
            return helsinki.recording_of(arrays, name)
        if (image_key := nxtomo.image_key(arrays, name)) is not None:
            return nxtomo.read_nxtomo(arrays, name, image_key)
        nxtomo.require_no_key(arrays, name)
        found = named_arrays.recording_of(arrays, name)
        found.any_order = self.is_matlab
        for data in (found.flat | found.dark).values():
            hdf5.require_sources(data)
        return found

    def field(self, name: str | None, role: str) -> Arrays:
        """The flat or dark frames: those of the file's scan, or all its data if it holds no scan."""
        key = f"{role}=FILE:NAME"
        if name:
            name = self._chosen(name, {}, f"the {role} field", key)
            if nxtomo.image_key(self.arrays, name) is None:
                return {name: self.arrays[name]}
        elif not self._scans():
            name = self._chosen(None, named_arrays.fields_of(self.arrays, role), f"the {role} field", key)
            return {name: self.arrays[name]}
        scan = self.scan(name, key)
        frames = getattr(scan, role)
        may_be_field = not scan.angles and size_of(scan.data)
        require(frames or may_be_field, f"{role}={self.path} is a scan that holds no {role} field")
        return frames or {str(scan.name): scan.data}

    def angles(self, name: str | None) -> np.ndarray:
        """In degrees."""
        name = self._chosen(name, named_arrays.angle_lists(self.arrays), "the angles", "angles=FILE:NAME")
        return named_arrays.degrees_of(self.arrays, name)

    def _scans(self) -> Arrays:
        """The arrays that a convention marks as a scan, or else all that may be one."""
        if exchange.DATA in self.arrays:
            return {exchange.DATA: self.arrays[exchange.DATA]}
        found = named_arrays.candidates(self.arrays)
        if not any(name.endswith(nxtomo.KEYS) for name in self.arrays):
            return found
        stacks = {name: data for name, data in found.items() if len(data.shape) == 3}
        keyed = {
            name: data for name, data in stacks.items() if nxtomo.image_key(self.arrays, name) is not None
        }
        return keyed or stacks

    def _chosen(self, name: str | None, found: Arrays, wanted: str, key: str) -> str:
        """The path of the array that the user names, or else of the only one that was found."""
        paths = [named_arrays.path_of(self.arrays, name)] if name else list(named_arrays.distinct(found))
        if len(paths) != 1 or paths[0] is None:
            doubt = f"has no array {name}" if name else f"does not show which array is {wanted}"
            links = f". Its links to {', '.join(self.missing[:3])} lead nowhere" if self.missing else ""
            choices = named_arrays.listed(self.arrays if name else found or self.arrays)
            raise InputError(f"{self.path} {doubt}: give {key}. It holds {choices}{links}")
        hdf5.require_sources(self.arrays[paths[0]])
        return paths[0]
