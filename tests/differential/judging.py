"""Gives a generated program its verdict, by comparing its JAX graph with Python on each of its inputs."""

import contextlib
import functools
import linecache
import logging
import re
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jaxpr_interpreter
import numpy as np
from program_families import FAMILIES
from program_helpers import Overdrawn
from python_oracle import NUMPY, Expected, copies, expectations, outcome

import autograph_lite as ag

# From best to worst. "overflow" is a failed check for an integer that did outgrow the graph. "unfit" judges nothing.
VERDICTS = ("right", "overflow", "refused", "unfit", "WRONG")
DTYPES = (np.float32, np.int32, np.int32, np.float32, np.float32)
RAISED_ON_PURPOSE = (ArithmeticError, AssertionError, LookupError, ValueError, TypeError, StopIteration, Overdrawn)
# The graph is run a few times, so optimising it costs more than it saves.
QUICK = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
}


class Judgement(NamedTuple):
    verdict: str
    kind: str = ""  # What sort of wrong result it is.
    detail: str = ""
    notes: tuple = ()  # Where the interpreter could not stand in for XLA.


def judge(source, always_compile=False, batched=False):
    """`batched` also gives the graph all the inputs that raise nothing at once, under `vmap`."""
    with loaded(source) as namespace, quiet():
        family, original = FAMILIES[namespace["FAMILY"]], namespace["program"]
        inputs = [[np.array(*pair) for pair in zip(arguments, DTYPES)] for arguments in namespace["INPUTS"]]
        cases = [(arguments, want) for arguments, want in zip(inputs, expectations(source, namespace, inputs)) if want]
        converted = ag.convert(original)
        for arguments, want in cases:
            got = outcome(converted, NUMPY, *copies(arguments))
            if repr(got) != repr(want.outcome):
                return Judgement("WRONG", "plain values", mismatch(arguments, want, got))
        if family.gradient:
            cases = list(gradient_cases(original, cases))
        if not cases:
            return Judgement("unfit")

        # Each way of making the loops must give Python's result, and so the same as the other.
        judgements = []
        for unroll in (False, True) if "=UNROLL" in source else (None,):
            namespace["UNROLL"] = unroll
            function = on_jax(converted, family.gradient)
            judgement = judge_graph(function, cases, family, always_compile)
            if batched and judgement.verdict == "right":
                judgement = judge_batch(function, cases, family, always_compile)
            judgements.append(judgement._replace(detail=f"unroll={unroll}: {judgement.detail}"))
        worst = max(judgements, key=lambda judgement: VERDICTS.index(judgement.verdict))
        if worst.verdict == "WRONG" and any(judgement.verdict == "right" for judgement in judgements):
            worst = worst._replace(kind=f"{worst.kind}, unrolled and staged differ")
        return worst._replace(notes=sum((judgement.notes for judgement in judgements), ()))


@contextlib.contextmanager
def loaded(source):
    filename = f"<generated {hash(source)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace = {"__name__": "generated"}
    try:
        exec(compile(source, filename, "exec"), namespace)
        yield namespace
    finally:
        linecache.cache.pop(filename, None)


@contextlib.contextmanager
def quiet():
    """JAX logs each failed check, and NumPy warns of each infinity."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def on_jax(program, gradient):
    if gradient:
        return jax.value_and_grad(lambda *arguments: jnp.asarray(program(jnp, *arguments), jnp.float32))
    return lambda *arguments: program(jnp, *arguments)


def gradient_cases(original, cases):
    """The unconverted program, op by op. Where its own gradient is not finite, nothing is promised."""
    for arguments, want in cases:
        results = [float(result) for result in on_jax(original, True)(*arguments)]
        if np.isfinite(results).all():
            yield arguments, Expected(results, want.integer_bits)


def judge_graph(function, cases, family, always_compile):
    try:
        traced = jax.jit(function).trace(*cases[0][0])
    except ag.StagingError as error:
        return Judgement("refused", detail=str(error))
    except Exception as error:
        return judge_tracing_error(error, [want.outcome for _, want in cases])

    notes = ()
    try:
        interpreted = compare(functools.partial(jaxpr_interpreter.run, traced.jaxpr), cases, family)
        if interpreted.verdict != "WRONG" and not always_compile:
            return interpreted
    except jaxpr_interpreter.Endless:
        return Judgement("WRONG", "endless loop")  # Compiled, it could not be stopped.
    except jaxpr_interpreter.Unsupported as primitive:
        interpreted, notes = None, (f"compiled for {primitive}",)
    try:
        graph = traced.lower().compile(QUICK)
    except Exception as error:
        return Judgement("WRONG", "error while compiling", repr(error), notes)
    compiled = compare(graph, cases, family)
    if interpreted and interpreted.verdict != compiled.verdict:
        notes = ("the interpreter and XLA differ",)
    return compiled._replace(notes=notes)


def judge_batch(function, cases, family, always_compile):
    # A program that has been shrunk may return None, which has no lanes.
    lanes = [(arguments, want) for arguments, want in cases if not raised(want.outcome) and want.outcome != [None]]
    if not lanes:
        return Judgement("right")
    inputs, wanted = zip(*lanes)
    columns = [list(column) for column in zip(*(want.outcome for want in wanted))]
    batch = list(map(np.stack, zip(*inputs))), Expected(columns, max(want.integer_bits for want in wanted))
    judgement = judge_graph(jax.vmap(function), [batch], family, always_compile)
    return judgement._replace(kind=judgement.kind and f"{judgement.kind} under vmap")


def judge_tracing_error(error, outcomes):
    if isinstance(error, RAISED_ON_PURPOSE) and all(isinstance(each, Exception) for each in outcomes):
        # With no input that reaches this error, there is no telling whether Python would raise it.
        return Judgement("right" if repr(error) in map(repr, outcomes) else "unfit")
    return Judgement("WRONG", "error while tracing", repr(error))


def compare(graph, cases, family):
    verdict = "right"
    for arguments, want in cases:
        got = outcome(graph, *arguments)
        if raised(got) == "OverflowError" and want.integer_bits > family.integer_bits:
            verdict = "overflow"
        elif kind := difference(want.outcome, got, family.gradient):
            return Judgement("WRONG", kind, mismatch(arguments, want, got))
    return Judgement(verdict)


def raised(result):
    """The name of the exception's type, if the result is one. XLA's error ends with that of the failed check."""
    if isinstance(result, jax.errors.JaxRuntimeError):
        unindented = [line for line in str(result).splitlines() if re.match(r"[\w.]+(:|$)", line)]
        return unindented[-1].partition(":")[0].rpartition(".")[2] if unindented else "JaxRuntimeError"
    return type(result).__name__ if isinstance(result, Exception) else None


def difference(want, got, gradient):
    if raised(want) or raised(got):
        if raised(want) == raised(got):
            return None
        return "missed error" if not raised(got) else "other error" if raised(want) else "error at run time"
    if not gradient:
        return None if want == got else "value"
    same_value, same_slope = (np.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in zip(got, want))
    return "value" if not same_value else None if same_slope else "gradient"


def mismatch(arguments, want, got):
    if isinstance(got, jax.errors.JaxRuntimeError):
        got = str(got).splitlines()[-1]
    return f"on {[argument.tolist() for argument in arguments]}\nwant {want.outcome!r}\ngot  {got!r}"
