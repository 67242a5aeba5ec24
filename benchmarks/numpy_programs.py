"""NumPy code that nobody adapted: the CartPole example beside its ports, and what a call of `jit` costs."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from common import against_fastest, ratio
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnax.environments.classic_control.cartpole import CartPole, EnvState

import autograph_lite as ag

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from cart_pole import POLICIES, START, STEPS, all_episodes


def with_gymnax(stops):
    """With a loop that stops when the episode does, or with a `scan` of all the steps. Neither pays for a reset."""
    env, key = CartPole(), jax.random.key(0)

    def episode(policy):
        def step(carry):
            observation, state, score, has_ended = carry
            action = (observation @ policy > 0).astype(int)
            observation, state, reward, *_ = env.step_env(key, state, action, env.default_params)
            has_fallen = (abs(state.x) > 2.4) | (abs(state.theta) > env.default_params.theta_threshold_radians)
            return observation, state, score + reward * ~has_ended, has_ended | has_fallen

        start = jnp.asarray(START)
        first = start, EnvState(time=0, **dict(zip(("x", "x_dot", "theta", "theta_dot"), start))), 0.0, False
        if stops:
            return jax.lax.while_loop(lambda carry: ~carry[3] & (carry[1].time < STEPS), step, first)[2]
        return jax.lax.fori_loop(0, STEPS, lambda _, carry: step(carry), first)[2]

    return jax.jit(jax.vmap(episode))


def with_vector_environment(policies):
    env = CartPoleVectorEnv(len(policies), STEPS)
    env.reset(seed=0)
    env.state = np.tile(START[:, None], len(policies))
    observations, scores, has_ended = env.state.T, 0.0, np.zeros(len(policies), bool)
    for _ in range(STEPS):
        observations, rewards, terminated, _, _ = env.step((np.einsum("ij,ij->i", observations, policies) > 0) * 1)
        scores, has_ended = scores + rewards * ~has_ended, has_ended | terminated
    return scores


def measure_cart_pole():
    sides = all_episodes, with_gymnax(True), with_gymnax(False), with_vector_environment
    ours, *ports, vector = runs = [lambda side=side: np.asarray(side(POLICIES)) for side in sides]
    for run in runs[1:]:  # The system is chaotic, so a rounding error changes a few scores.
        assert np.mean(run() == ours()) > 0.9
    return {"gymnax": against_fastest([ours, *ports], 15), "Gymnasium's vector environment": ratio(ours, vector, 3)}


def measure_call():
    def axpy(a, x, y):
        return a * x + y

    ours, bare, arguments = ag.jit(axpy), jax.jit(axpy), (2.0, np.ones(8), np.ones(8))
    runs = [lambda side=side: [np.asarray(side(*arguments)) for _ in range(500)] for side in (ours, bare)]
    return {"three small arguments": ratio(*runs, 20)}


if __name__ == "__main__":
    print(measure_cart_pole(), measure_call())
