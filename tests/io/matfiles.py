"""Writes MAT-files as MATLAB does: v6 and v7 through scipy, v7.3 after MATLAB's own files."""

import h5py
import numpy as np
from scipy.io import savemat

VERSIONS = ["6", "7", "7.3"]


def save(path, variables, version="7"):
    """Lists become cells, and dicts structs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if version != "7.3":
        savemat(path, _cells(variables), do_compression=version == "7")
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            _put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def pala_settings(nz, nx):
    """A wavelength of 0.1 mm, with pixels half as deep as they are wide."""
    return {
        "UF": {"FrameRateUF": 1000.0, "TwFreq": 15.4},
        "PData": {
            "Size": np.array([nz, nx, 1.0]),
            "PDelta": np.array([1, 0, 0.5]),
            "Origin": np.array([-3.0, 0, 16]),
        },
    }


def speckle(shape, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(np.complex64)


def _cells(value):
    if isinstance(value, dict):
        return {name: _cells(item) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    cell = np.empty((len(value), 1), object)
    for index, item in enumerate(value):
        cell[index, 0] = _cells(item)
    return cell


def _put(group, name, value):
    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field, item in value.items():
            _put(node, field, item)
    elif isinstance(value, list):
        refs = group.file["#refs#"].create_group(str(len(group.file["#refs#"])))
        entries = [[_put(refs, str(i), item).ref for i, item in enumerate(value)]]
        node, kind = group.create_dataset(name, data=entries, dtype=h5py.ref_dtype), "cell"
    elif np.size(value) == 0:
        node, kind = group.create_dataset(name, data=np.zeros(2, "u8")), "double"
        node.attrs["MATLAB_empty"] = np.uint8(1)
    else:
        values = np.ascontiguousarray(np.atleast_2d(value).T)
        part = values.real.dtype
        kind = {"float64": "double", "float32": "single"}.get(part.name, part.name)
        if values.dtype.kind == "c":
            values = values.view([("real", part), ("imag", part)])
        chunks = (min(3, len(values)), *values.shape[1:]) if values.ndim > 2 else None
        node = group.create_dataset(name, data=values, chunks=chunks, compression=chunks and "gzip")
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node
