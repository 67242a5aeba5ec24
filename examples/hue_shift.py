"""Shift the hue of a million pixels with Python's own `colorsys`, unedited, under `jit(vmap(...))`.

python examples/hue_shift.py [picture.png]
"""

import colorsys
import sys
import textwrap
import time
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import autograph_lite as ag

SIDE = 1000
SAMPLE = 20_000
TURN = 0.35


def shift_hue(red, green, blue):
    hue, lightness, saturation = colorsys.rgb_to_hls(red, green, blue)
    return colorsys.hls_to_rgb((hue + TURN) % 1.0, lightness, saturation)


def make_picture():
    """Three overlapping ripples, one to a colour, above a band of greys."""
    y, x = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j]
    centres = (0.3, 0.35), (0.7, 0.35), (0.5, 0.65)
    distances = [np.hypot(x - a, y - b) for a, b in centres]
    picture = np.stack([np.exp(-6 * d**2) * (0.8 + 0.2 * np.cos(50 * d)) for d in distances], axis=-1)
    picture[y > 0.94] = x[y > 0.94, None]
    return picture.astype(np.float32)


def heading(text):
    print(f"\n{text}\n{'-' * len(text)}")


def main(path):
    picture = make_picture()
    channels = list(picture.reshape(-1, 3).T.copy())

    heading("jax.jit(jax.vmap(shift_hue))")
    try:
        jax.jit(jax.vmap(shift_hue))(*channels)
    except jax.errors.TracerBoolConversionError as error:
        print(f"{type(error).__name__}: {str(error).splitlines()[0]}")

    heading("What colorsys.hls_to_rgb is converted to")
    listing = ag.to_code(colorsys.hls_to_rgb, recursive=False)
    print(textwrap.indent("\n".join(filter(str.strip, listing.splitlines()[:26])), "    "), "\n    ...")

    heading('jax.jit(jax.vmap(ag.convert(shift_hue, include=["colorsys"])))')
    start = time.perf_counter()
    graph = jax.jit(jax.vmap(ag.convert(shift_hue, include=["colorsys"]))).lower(*channels).compile()
    compiling = time.perf_counter() - start
    jax.block_until_ready(graph(*channels))
    start = time.perf_counter()
    result = jax.block_until_ready(graph(*channels))
    staged = time.perf_counter() - start
    shifted = np.stack(result, axis=-1)

    chosen = np.random.default_rng(0).choice(SIDE * SIDE, SAMPLE, replace=False)
    pixels = picture.reshape(-1, 3)[chosen].tolist()
    start = time.perf_counter()
    expected = [shift_hue(*pixel) for pixel in pixels]
    python = time.perf_counter() - start
    worst = np.abs(shifted[chosen] - expected).max()
    if not worst < 1e-4:
        sys.exit(f"The graph differs from plain Python by {worst}")

    total = SIDE * SIDE
    print(f"Staged:       {staged * 1e3:6.1f} ms for {total:,} pixels, after {compiling:.2f} s to convert and compile")
    print(f"Plain Python: {python * 1e3:6.1f} ms for {SAMPLE:,} of them, or {python * total / SAMPLE:.1f} s for all")
    print(f"Those {SAMPLE:,} pixels agree to within {worst:.0e}.")

    path.parent.mkdir(parents=True, exist_ok=True)
    both = np.concatenate([picture, shifted.reshape(picture.shape)], axis=1)
    Image.fromarray((both.clip(0, 1) * 255).round().astype(np.uint8)).save(path)
    print(f"Wrote {path}: before on the left, after on the right.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/hue_shift.png"))
