"""Search for a policy in 10,000 copies of Gymnasium's own CartPoleEnv, unedited: python examples/cart_pole.py [FILE]"""

import sys
import time
from pathlib import Path

import jax
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from PIL import Image, ImageDraw

import autograph_lite as ag

SIDE, STEPS = 100, 500
START = np.array([0.02, -0.01, 0.04, 0.03])
ANGLE, SPIN = np.linspace(-4, 12, SIDE), np.linspace(-0.5, 2.5, SIDE)
# Each policy pushes right if a weighted sum is positive: of the cart's place and speed, and the pole's angle and spin.
POLICIES = np.array([[0.1, 0.5, angle, spin] for spin in SPIN for angle in ANGLE])


def episode(policy):
    env = CartPoleEnv()
    env.state = observation = START
    score = 0.0
    for _ in range(STEPS):
        observation, reward, terminated, _, _ = env.step(1 if observation @ policy > 0 else 0)
        score += reward
        if terminated:
            break
    return score


all_episodes = jax.jit(jax.vmap(ag.convert(episode, numpy=True, include=["gymnasium"])))


def draw(scores, path):
    share = scores.reshape(SIDE, SIDE)[::-1, :, None] / STEPS
    colours = (1 - share) * np.array([240, 244, 250]) + share * np.array([15, 70, 130])
    picture = Image.new("RGB", (580, 580), "white")
    picture.paste(Image.fromarray(colours.astype(np.uint8)).resize((500, 500), Image.Resampling.NEAREST), (60, 40))
    pen = ImageDraw.Draw(picture)
    pen.text(
        (310, 20), f"Steps survived by each policy: pale for none, dark for {STEPS}", "black", anchor="mm", font_size=15
    )
    pen.text((310, 560), "Weight of the pole's angle", "black", anchor="mm", font_size=14)
    pen.multiline_text((30, 290), "Weight\nof its\nspin", "black", anchor="mm", align="center", font_size=14)
    for place, value in ((66, 552), ANGLE[0]), ((554, 552), ANGLE[-1]), ((42, 533), SPIN[0]), ((42, 47), SPIN[-1]):
        pen.text(place, f"{value:g}", "black", anchor="mm", font_size=14)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def main(path):
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        scores = np.asarray(all_episodes(POLICIES))
        seconds.append(time.perf_counter() - start)
    print(f"{scores.sum():,.0f} steps of {len(scores):,} episodes in {seconds[1] * 1e3:.0f} ms", end=", ")
    print(f"after {seconds[0] - seconds[1]:.1f} s to convert and compile.")
    good = POLICIES[scores == scores.max()]
    best = good[np.linalg.norm(good - good.mean(axis=0), axis=1).argmin()]  # The safest is in the middle of them.
    print(
        f"The policy {best.round(2)} scores {scores.max():.0f} in the graph, and {episode(best):.0f} in plain Python."
    )
    draw(scores, path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/cart_pole.png"))
