"""A backend that turns a branching function of numbers into a SymPy `Piecewise`."""

import operator

import sympy

import autograph_lite as ag
from autograph_lite.authoring import ArrayType

KINDS = ["bool", "int", "float"]  # Each holds those before it.
FUNCTIONS = {"abs": sympy.Abs, "copy": lambda x: x, "equal": sympy.Eq, "not_equal": sympy.Ne}
FUNCTIONS |= {"logical_and": sympy.And, "logical_not": sympy.Not, "logical_or": sympy.Or}
FUNCTIONS |= {name: getattr(sympy, name) for name in ("cos", "exp", "log", "sin", "sqrt")}
FUNCTIONS["where"] = lambda c, a, b: sympy.ITE(c, a, b) if is_truth(a) else sympy.Piecewise((a, c), (b, True))


class Term:
    """A traced number. SymPy's own `x == 0` is always False, so its expressions cannot be used bare."""

    def __init__(self, expression):
        self.expression = expression

    def __bool__(self):
        raise TypeError(f"{self.expression} has no truth value yet")


def unwrap(value):
    return value.expression if isinstance(value, Term) else sympy.sympify(value, strict=True)


def is_truth(expression):
    return not isinstance(expression, sympy.Expr)


def lift(function):
    return lambda *values: Term(function(*map(unwrap, values)))


for name in "add", "sub", "mul", "truediv", "pow", "mod":
    setattr(Term, f"__{name}__", lift(getattr(operator, name)))
    setattr(Term, f"__r{name}__", lift(lambda a, b, name=name: getattr(operator, name)(b, a)))
for name in "lt", "le", "gt", "ge", "neg", "abs":
    setattr(Term, f"__{name}__", lift(getattr(operator, name)))
Term.__eq__, Term.__ne__ = lift(sympy.Eq), lift(sympy.Ne)


@ag.backends.register
class SympyBackend(ag.Backend):
    name = framework = "sympy"

    def is_traced(self, value):
        return isinstance(value, Term)

    def type_of(self, value):
        x = unwrap(value)
        kind = "bool" if is_truth(x) else "int" if x.is_integer and not x.is_Float else "float"
        return ArrayType(kind, dtype=kind)

    def promote(self, first, second):
        return max(first, second, key=lambda of: KINDS.index(of.kind))

    def cast(self, value, to):
        x = unwrap(value)
        if to.kind == "bool":
            return Term(x if is_truth(x) else sympy.Ne(x, 0))
        x = sympy.Piecewise((1, x), (0, True)) if is_truth(x) else x
        return Term(sympy.sign(x) * sympy.floor(abs(x)) if to.kind == "int" and not x.is_integer else x)

    def apply(self, name, *arguments):
        return lift(FUNCTIONS[name])(*arguments) if name in FUNCTIONS else super().apply(name, *arguments)

    def trace(self, function, inputs):
        results = function([])  # Only the body of a loop has inputs, and this backend has no `loop`.
        return lambda _: results

    def cond(self, predicate, if_true, if_false, *, in_test):
        return [self.apply("where", predicate, a, b) for a, b in zip(if_true([]), if_false([]))]


def to_expression(function, *symbols):
    return sympy.piecewise_fold(unwrap(ag.convert(function)(*map(Term, symbols))))


def huber(error):
    if error < 0:
        error = -error
    if error <= 1:
        return error**2 / 2
    return error - sympy.S.Half


if __name__ == "__main__":
    x = sympy.Symbol("x", real=True)
    loss = to_expression(huber, x)
    print(loss)
    print(sympy.integrate(loss, (x, -2, 2)))
