"""Where TensorFlow will run an operation."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def placement(arrays: list[Any]) -> str:
    """The kind of device that an operation on `arrays` gets, in lower case."""
    # The graph of a branch or a loop has no scope of its own, so there the inputs' devices say more.
    name = tf.identity(0.0).device or next(filter(None, (getattr(array, "device", "") for array in arrays)), "")
    if not name:
        with tf.init_scope():  # A function that names no device runs where an eager operation would.
            name = tf.identity(0.0).device
    return str(tf.DeviceSpec.from_string(name).device_type or "cpu").lower()
