"""Runs a jaxpr on NumPy, since compiling it would take most of a small program's time."""

import functools

import numpy as np
from jax.extend import core

MOST_ITERATIONS = 2000


class Unsupported(BaseException):
    """The graph must be compiled. Like `Endless`, it is not an outcome of the program."""


class Endless(BaseException):
    pass


def divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, -1, (a - np.fmod(a, b)) // b)  # XLA rounds towards zero.


def select(which, *cases):
    return np.choose(which.astype(int), cases, mode="clip")


def broadcast(value, *, shape, broadcast_dimensions, **_):
    sizes = dict(zip(broadcast_dimensions, value.shape))
    return np.broadcast_to(value.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def reduction(function):
    return lambda value, *, axes, **_: function(value, axis=tuple(axes))


def without_parameters(function):
    return lambda *values, **_: function(*values)


ELEMENTWISE = {
    **{"add": np.add, "add_any": np.add, "sub": np.subtract, "mul": np.multiply, "div": divide, "neg": np.negative},
    **{"rem": lambda a, b: np.where((b == 0) & (a.dtype.kind != "f"), a, np.fmod(a, b)), "abs": np.abs},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater},
    **{"ge": np.greater_equal, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    **{"max": np.maximum, "min": np.minimum, "sign": np.sign, "floor": np.floor, "ceil": np.ceil, "sqrt": np.sqrt},
    **{"log": np.log, "select_n": select, "stop_gradient": np.asarray, "convert_element_type": np.asarray},
    **{"maybe_unused": np.asarray, "only_if": lambda taken, value: value, "sin": np.sin, "cos": np.cos},
}
OPERATIONS = {
    **{name: without_parameters(function) for name, function in ELEMENTWISE.items()},
    **{f"reduce_{name}": reduction(f) for name, f in {"sum": np.sum, "or": np.any, "and": np.all}.items()},
    "broadcast_in_dim": broadcast,
    "reshape": lambda value, *, new_sizes, dimensions, **_: np.reshape(
        value.transpose(dimensions or range(value.ndim)), new_sizes
    ),
    "squeeze": lambda value, *, dimensions: np.squeeze(value, tuple(dimensions)),
}
# Primitives that just call a jaxpr, and the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "guard": "test",
    "remat2": "jaxpr",
    "unchecked": "graph",
}


def cond(index, *values, branches, **_):
    return run(branches[int(np.clip(index, 0, len(branches) - 1))], *values)


def while_loop(*values, cond_jaxpr, cond_nconsts, body_jaxpr, body_nconsts):
    test = functools.partial(run, cond_jaxpr, *values[:cond_nconsts])
    body = functools.partial(run, body_jaxpr, *values[cond_nconsts : cond_nconsts + body_nconsts])
    state = values[cond_nconsts + body_nconsts :]
    for _ in range(MOST_ITERATIONS):
        (running,) = test(*state)  # Under `vmap` there is one for each lane.
        if not running.any():
            return state
        state = [np.where(running.T, new.T, old.T).T for new, old in zip(body(*state), state)]
    raise Endless


def scan(*values, jaxpr, length, num_consts, num_carry, reverse, **_):
    state, sequences = values[num_consts : num_consts + num_carry], values[num_consts + num_carry :]
    stacked = [np.zeros((length, *aval.shape), aval.dtype) for aval in jaxpr.out_avals[num_carry:]]
    for index in range(length)[:: -1 if reverse else 1]:
        results = run(jaxpr, *values[:num_consts], *state, *(sequence[index] for sequence in sequences))
        state = results[:num_carry]
        for rows, row in zip(stacked, results[num_carry:]):
            rows[index] = row
    return [*state, *stacked]


def call_back(*values, callback, **_):
    callback(*values)
    return []


CONTROL = {"cond": cond, "while": while_loop, "scan": scan, "debug_callback": call_back}
CONTROL["in_any_lane"] = lambda *values: values


def apply(equation, values):
    primitive, parameters = equation.primitive, equation.params
    name = primitive.name
    if name in OPERATIONS:
        return [OPERATIONS[name](*values, **parameters)]
    if name in CONTROL:
        return CONTROL[name](*values, **parameters)
    if name in CALLS:
        return run(parameters[CALLS[name]], *values)
    if equation.effects or (any(core.jaxprs_in_params(parameters)) and not name.startswith("scatter")):
        raise Unsupported(name)
    # JAX compiles a lone primitive once for each shape, and these programs have few shapes.
    try:
        results = primitive.bind(*values, **parameters)
    except Exception as error:
        raise Unsupported(name) from error
    return results if primitive.multiple_results else [results]


def run(graph, *arguments):
    jaxpr, constants = (graph.jaxpr, graph.consts) if isinstance(graph, core.ClosedJaxpr) else (graph, [])
    values = {}

    def write(variables, results):
        for variable, result in zip(variables, results, strict=True):
            values[variable] = np.asarray(result).astype(variable.aval.dtype, copy=False)

    def read(atom):
        return np.asarray(atom.val).astype(atom.aval.dtype) if isinstance(atom, core.Literal) else values[atom]

    write([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments])
    for equation in jaxpr.eqns:
        write(equation.outvars, apply(equation, [read(atom) for atom in equation.invars]))
    return [read(atom) for atom in jaxpr.outvars]
