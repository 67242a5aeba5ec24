"""A seeded share of each family of generated programs. `make random-programs` makes a long run."""

import collections

import pytest

pytest.importorskip("jax")

from judging import judge
from program_families import FAMILIES
from program_writer import write

COUNT = 20
FEWER = {"keyed": 8, "sizes": 10, "growing": 15, "recursion": 2, "generators": 6, "loop_gradients": 2}  # They are slow.
FEWER |= {"long_loops": 10, "long_loop_gradients": 10}
COMPILE_ONE_IN = 10  # These also go through XLA when the interpreter finds them right.
BATCH_ONE_IN = 10
# Refusing everything is never wrong, so some must be right. These families do much that a graph cannot express.
LEAST_RIGHT = {"big_integers": 0.25, "generators": 0.5, "arrays": 0.7, "state_at_raise": 0.7}
LEAST_RIGHT["long_loop_gradients"] = 0.5  # For the other half, Python gives no exact gradient to compare with.


@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES)
def test_none_is_wrong_and_enough_are_right(family):
    sources = [write(family, f"0_{number}") for number in range(FEWER.get(family, COUNT))]
    judgements = [
        judge(source, always_compile=number % COMPILE_ONE_IN == 0, batched=number % BATCH_ONE_IN == 5)
        for number, source in enumerate(sources)
    ]
    verdicts = collections.Counter(judgement.verdict for judgement in judgements)
    for source, judgement in zip(sources, judgements):
        if judgement.verdict == "WRONG":
            pytest.fail(f"{dict(verdicts)}\n{judgement.kind}: {judgement.detail}\n{source}", pytrace=False)
    assert verdicts["right"] >= LEAST_RIGHT.get(family, 0.8) * len(sources), verdicts
