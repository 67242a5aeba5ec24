"""The public signatures, one a line. `python tests/release/public_surface.py` prints them."""

import inspect
import re

import autograph_lite as ag
from autograph_lite import authoring, conformance


def signature(function):
    found = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()]
    text = str(found.replace(parameters=parameters, return_annotation=found.empty))
    return re.sub(r"<object object at \w+>", "...", text)


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("autograph_lite")]
    names = {key for base in ours for key in (*vars(base), *base.__dict__.get("__annotations__", ()))}
    for key in sorted(key for key in names if not key.startswith("_")):
        member = getattr(kind, key, None)
        yield f"{name}.{key}{signature(member) if inspect.isroutine(member) else ''}"


def describe(name, value):
    if inspect.isclass(value) and value.__module__.startswith("autograph_lite"):
        is_error = issubclass(value, Exception)
        yield f"{name} < {value.__base__.__name__}" if is_error else f"{name}{signature(value)}"
        yield from members(name, value)
    elif inspect.isroutine(value):
        yield f"{name}{signature(value)}"
    else:
        yield name
        yield from members(name, type(value))


def surface():
    for prefix, module in ("ag", ag), ("authoring", authoring), ("conformance", conformance):
        for name in sorted(module.__all__):
            if module is ag or name not in ag.__all__:
                yield from describe(f"{prefix}.{name}", getattr(module, name))


if __name__ == "__main__":
    print(*surface(), sep="\n")
