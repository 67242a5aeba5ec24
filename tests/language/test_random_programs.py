"""Random programs do the same converted as they do unconverted. LANGUAGE_PROGRAMS sets how many are tried."""

import os
import random

import pytest
from modes import in_a_trace, native_body, observe, staged_body, unconverted
from random_programs import program

PROGRAMS = int(os.environ.get("LANGUAGE_PROGRAMS", 60))


def picker(seed):
    choices = iter(random.Random(seed).choices(range(3), k=200))
    return lambda: next(choices, 0)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_program_does_the_same(seed, import_text):
    text = program(seed)
    function = import_text(text).run
    for inputs in range(12):
        expected = observe(unconverted, function, picker(inputs))
        for run in native_body, staged_body:
            assert observe(run, function, picker(inputs)) == expected, f"{run.__name__}, inputs {inputs}:\n{text}"


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", [seed for seed in range(PROGRAMS) if "def steps" in program(seed)])
def test_a_random_generator_does_the_same_as_a_step_function(seed, import_text):
    text = program(seed)
    function = import_text(text).run
    for inputs in range(4):
        assert observe(in_a_trace, function, picker(inputs)) == observe(unconverted, function, picker(inputs)), text
