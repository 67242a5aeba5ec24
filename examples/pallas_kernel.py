"""A Pallas kernel in plain Python: the Mandelbrot set, in tiles that each stop once all their points have escaped.

It runs in Pallas's interpreter, is compared with the same function on NumPy, and is lowered for a TPU and a GPU.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

import autograph_lite as ag

HEIGHT, WIDTH, TILE, MOST_STEPS = 128, 256, (8, 128), 40


@ag.convert
def escape_times(real_ref, imaginary_ref, steps_ref):
    real, imaginary = real_ref[...], imaginary_ref[...]
    x, y = real, imaginary
    steps_ref[...] = 0 * real
    for _ in range(MOST_STEPS):
        inside = (x * x + y * y <= 4).astype(real.dtype)
        if inside.max() == 0:
            break
        steps_ref[...] += inside
        # A point that has escaped is parked outside the circle, so that it cannot overflow.
        x, y = inside * (x * x - y * y + real) + (1 - inside) * 3, inside * (2 * x * y + imaginary)


def launch(real, imaginary, **options):
    tile = pl.BlockSpec(TILE, lambda row, column: (row, column))
    grid = HEIGHT // TILE[0], WIDTH // TILE[1]
    shape = jax.ShapeDtypeStruct(real.shape, jnp.float32)
    call = pl.pallas_call(escape_times, shape, grid=grid, in_specs=[tile, tile], out_specs=tile, **options)
    return call(real, imaginary)


def main():
    real, imaginary = np.float32(np.meshgrid(np.linspace(-2.2, 0.8, WIDTH), np.linspace(-1.5, 1.5, HEIGHT)))
    steps = np.asarray(launch(real, imaginary, interpret=True))
    for row in steps[::6, ::4]:
        print("".join(" .:*#"[int(each) * 4 // MOST_STEPS] for each in row).rstrip())

    escape_times(real, imaginary, expected := np.empty_like(real))
    print(f"{np.mean(steps == expected):.1%} of the points agree with NumPy.")

    for platform, options in ("tpu", {}), ("cuda", {"compiler_params": triton.CompilerParams()}):
        graph = jax.jit(lambda real, imaginary, options=options: launch(real, imaginary, **options))
        graph.trace(real, imaginary).lower(lowering_platforms=(platform,))
        print(f"The kernel lowers for {platform}.")


if __name__ == "__main__":
    main()
