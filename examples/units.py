"""A class with units, carried through a staged loop and a staged branch by a `TypeSpec`.

The size is part of the graph. The unit is static, so it is checked once, while tracing, and costs nothing afterwards.
"""

import jax

import autograph_lite as ag


class Length:
    def __init__(self, size, unit):
        self.size, self.unit = size, unit

    def __add__(self, other):
        if other.unit != self.unit:
            raise TypeError(f"cannot add {other.unit} to {self.unit}")
        return Length(self.size + other.size, self.unit)

    def __mul__(self, factor):
        return Length(self.size * factor, self.unit)


@ag.type_specs.register("units.Length")
class LengthSpec(ag.TypeSpec):
    value_type = Length

    def __init__(self, unit):
        self.unit = unit

    @classmethod
    def from_value(cls, value):
        return cls(value.unit)

    def to_components(self, value):
        return (value.size,)

    def from_components(self, components):
        return Length(*components, self.unit)


@ag.convert
def distance_bounced(metres):
    """How far a ball travels when each bounce is half as high as the last."""
    height = travelled = Length(metres, "m")
    while height.size > 1:
        height = height * 0.5
        travelled = travelled + height * 2
    return travelled.size


@ag.convert
def readable(metres):
    length = Length(metres, "m")
    if metres > 1000:
        length = Length(metres / 1000, "km")
    return length.size


print(jax.jit(distance_bounced)(8.0))
try:
    jax.jit(readable)(1500.0)
except ag.StagingError as error:
    print(error)
