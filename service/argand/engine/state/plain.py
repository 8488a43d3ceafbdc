"""Migrations work on plain data, so that they do not depend on today's classes."""

from typing import Any

import numpy as np

Plain = dict[str, Any]
Arrays = dict[str, np.ndarray]


def unpacked(stored: Plain) -> Arrays:
    return {name: np.frombuffer(each["data"], each["dtype"]).reshape(each["shape"]) for name, each in stored.items()}


def packed(arrays: Arrays) -> Plain:
    return {name: {"dtype": a.dtype.str, "shape": a.shape, "data": a.tobytes()} for name, a in arrays.items()}
