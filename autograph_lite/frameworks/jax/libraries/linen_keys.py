"""Linen's random keys, where the number of earlier draws is traced.

Linen folds into the stream's key the start of the SHA-1 digest of the module's path and that number. The graph computes
the same digest, so the keys are those of the program op by op.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from autograph_lite.frameworks.jax import private

_START = 0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0
_ROUND_CONSTANTS = 0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6
_BLOCK = 64  # Bytes.


class Count:
    """A traced number of draws. Linen also adds to it inside its own transformations, so adding emits nothing."""

    def __init__(self, base: Any, offset: int = 0) -> None:
        _accept_counts()
        self._base, self._offset = base, offset
        self._sum = None if offset else base

    def __add__(self, draws: int) -> Count:
        return Count(self._base, self._offset + draws)

    __radd__ = __add__

    def __sub__(self, earlier: Count) -> int:
        return self._offset - earlier._offset

    def traced(self) -> Any:
        """The same object for as long as the trace that has computed it is open."""
        if self._offset and (self._sum is None or private.has_ended(self._sum)):
            self._sum = self._base + self._offset
        return self._sum


@functools.cache
def _accept_counts() -> None:
    """Linen has no hook for this, so its function is wrapped. Only calls that it would have refused act differently."""
    scopes: Any = sys.modules["flax.core.scope"]
    fold_in = scopes._fold_in_static

    @functools.wraps(fold_in)
    def fold_in_count(key: Any, data: Sequence[Any]) -> Any:
        if not (data and type(data[-1]) is Count):
            return fold_in(key, data)
        separator = b"\0" if scopes.config.flax_fix_rng_separator else b""
        prefix = separator.join([b"", *map(_encoded, data[:-1]), b""])
        return jax.random.fold_in(key, digest_start(prefix, data[-1].traced()))

    scopes._fold_in_static = fold_in_count


def _encoded(part: str | int) -> bytes:
    return part.encode() if isinstance(part, str) else part.to_bytes((part.bit_length() + 7) // 8)


@functools.partial(jax.jit, static_argnums=0)
def digest_start(prefix: bytes, count: Any) -> Any:
    """The first word of the digest of `prefix` followed by the significant bytes of `count`."""
    count = count.astype(jnp.uint32)
    size = (39 - lax.clz(count).astype(jnp.int32)) // 8
    blocks = (len(prefix) + 4 + 8) // _BLOCK + 1
    last = (len(prefix) + size + 8) // _BLOCK
    at = np.arange(blocks * _BLOCK, dtype=np.int32)
    to_end = len(prefix) + size - 1 - at
    to_last = (last + 1) * _BLOCK - 1 - at
    message = np.frombuffer(prefix.ljust(at.size, b"\0"), np.uint8).astype(np.uint32)
    message = message | _byte(count, to_end) | _byte(jnp.uint32(0x80), to_end + 1)
    message |= _byte((8 * (len(prefix) + size)).astype(jnp.uint32), to_last)
    words = (message.reshape(blocks, 16, 4) << np.array([[[24, 16, 8, 0]]], np.uint32)).sum(2, dtype=jnp.uint32)
    state = jnp.array(np.array(_START, np.uint32))
    for index in range(blocks):
        state = jnp.where(index <= last, _compress(state, words[index]), state)
    return state[0]


def _byte(number: Any, position: Any) -> Any:
    """The byte of a word at each position, counted from the lowest, and zero at a position that it does not have."""
    shifted = number >> (8 * jnp.clip(position, 0, 3)).astype(jnp.uint32)
    return jnp.where((position >= 0) & (position < 4), shifted & 0xFF, 0)


def _rotated(word: Any, bits: int) -> Any:
    return (word << bits) | (word >> (32 - bits))


def _compress(state: Any, block: Any) -> Any:
    def round_(index: Any, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        a, b, c, d, e, *words = carry
        mixes = [(b & c) | (~b & d), b ^ c ^ d, (b & c) | (b & d) | (c & d), b ^ c ^ d]
        terms = [mix + np.uint32(constant) for mix, constant in zip(mixes, _ROUND_CONSTANTS, strict=True)]
        first = _rotated(a, 5) + lax.select_n(index // 20, *terms) + e + words[0]
        return first, a, _rotated(b, 30), c, d, *words[1:], _rotated(words[13] ^ words[8] ^ words[2] ^ words[0], 1)

    return state + jnp.stack(lax.fori_loop(0, 80, round_, (*state, *block))[:5])
