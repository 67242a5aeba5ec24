"""Where TensorFlow will run an operation."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf


def of_graph() -> str:
    """`placement` for the function that is being traced. It adds no operation."""
    return "gpu" if _has_gpu() else "cpu"


@functools.cache
def _has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def placement(arrays: list[Any]) -> str:
    """The kind of device that an operation on `arrays` gets, in lower case."""
    # The graph of a branch or a loop has no scope of its own, so there the inputs' devices say more.
    name = tf.identity(0.0).device or next(filter(None, (getattr(array, "device", "") for array in arrays)), "")
    if not name:
        with tf.init_scope():  # A function that names no device runs where an eager operation would.
            name = tf.identity(0.0).device
    return str(tf.DeviceSpec.from_string(name).device_type or "cpu").lower()
