"""A custom pass that finds the line where a variable first becomes NaN.

It runs first and writes a plain `assert`, which the built-in passes then stage like one of the user's.
"""

import gast

import autograph_lite as ag
from autograph_lite.authoring import bound_names, statements


@ag.passes.register
class FindNan(ag.Pass, gast.NodeTransformer):
    """Check the watched scalar variables after each assignment."""

    name = "find_nan"

    def transform(self, tree, context):
        return self.visit(tree)

    def visit_Assign(self, node):
        block = [node]
        for name in sorted(bound_names([node]).intersection(self.config["watch"])):
            text = gast.Constant(f"{name} became NaN on line {node.lineno}", None)
            block += statements("assert x == x, text", node, x=name, text=text)
        return block


@ag.convert(passes=[ag.passes.create("find_nan", watch=["share"])])
def first_share(a, b):
    share = a / (a + b)
    return share


print(first_share(1.0, 3.0))
try:
    first_share(float("inf"), 3.0)
except AssertionError as error:
    print(error)
