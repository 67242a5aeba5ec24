"""Programs that compute a value with no finite slope, and then may not need it. For any array namespace `xp`.

Each is differentiated in `x` at all of `POINTS`. Run op by op, it has a finite gradient there.
"""

import autograph_lite as ag

POINTS = [3.0, 4.0], [0.0, 0.0], [0.5, 0.25]


def _squares(xp, x):
    return xp.sum(x * x)


# None has a finite slope at zero.
SIZES = {
    "sqrt": lambda xp, x: xp.sqrt(_squares(xp, x)),
    "power": lambda xp, x: _squares(xp, x) ** 0.5,
    "log": lambda xp, x: xp.log(_squares(xp, x)),
    "division": lambda xp, x: xp.sum(x**3) / _squares(xp, x),
    "log_times": lambda xp, x: xp.log(_squares(xp, x)) * x[0],
    "log_squared": lambda xp, x: 9 - (xp.log(_squares(xp, x)) - 3) ** 2,
    "unit_vector": lambda xp, x: (x / xp.sqrt(_squares(xp, x))) @ x,
}


def clipping(size):
    def clip(xp, x):
        norm = size(xp, x)
        if norm > 1:
            x = x / norm
        return xp.sum(x)

    return clip


def early_return(xp, x):
    spread = xp.log(_squares(xp, x))
    if x[0] < 1:
        return xp.sum(x * x + x)
    return spread


def kept_on_one_path(xp, x):
    y = xp.log(x)
    if x[0] < 1:
        y = x * x + x
    return xp.sum(y)


def builtin_max(xp, x):
    return xp.sum(x) / max(xp.log(_squares(xp, x)), x[0] + 1)


def traced_index(xp, x):
    return [xp.sum(x), xp.log(x[0])][int(x[0] > 1)]


def inner_branch(xp, x):
    spread = xp.log(_squares(xp, x))
    if x[1] > -1:
        if x[0] > 1:
            x = x * spread
    else:
        x = x + spread
    return xp.sum(x)


def from_an_earlier_branch(xp, x):
    spread = xp.log(x[0]) if x[1] > -1 else x[0]
    return spread if x[0] > 1 else xp.sum(x)


def for_another_result(xp, x):
    spread = xp.log(x[0])
    if x[0] > 1:
        used, _ = spread, x[1]
    else:
        used, _ = x[1], spread
    return used


def unused_result_of_a_branch(xp, x):
    def both():
        if x[0] > -1:
            return xp.sum(x), xp.log(x[0])
        return -xp.sum(x), x[0]

    return both()[0]


def branch_in_a_loop(xp, x):
    total = 0.0
    for shift in xp.linspace(0.0, 2.0, 17):
        spread = xp.log(x[0] + shift)
        if spread > 0.5:
            total = total + spread
    return total


def from_a_loop(xp, x):
    total = 0.0
    for shift in xp.linspace(0.0, 2.0, 17):
        total = total + xp.log(x[0] + shift)
    return total if x[0] > 1 else xp.sum(x)


def only_the_last_iteration(xp, x):
    for shift in xp.linspace(0.0, 2.0, 17):
        spread = xp.log(x[0] + shift)
    return spread


def all_but_the_last_iteration(xp, x):
    total, level = 0.0, x[1]
    for shift in xp.linspace(2.0, 0.0, 17):
        total = total + level
        level = level / 2 + xp.log(x[0] + shift)
    return total


def unused_result_of_a_loop(xp, x):
    def both():
        total = spread = 0.0
        for shift in xp.linspace(0.0, 2.0, 17):
            total, spread = total + x[0] * shift, spread + xp.log(x[0] + shift)
        return total, spread

    return both()[0]


def last_of_a_list(xp, x):
    spreads = []
    for shift in xp.linspace(0.0, 2.0, 17):
        spreads.append(xp.log(x[0] + shift))
    return spreads[-1]


def before_a_break(xp, x):
    total = x[1]
    for shift in xp.linspace(2.0, 0.0, 17):
        spread = xp.log(x[0] + shift)
        if spread < -3:
            break
        total = total + spread
    return total


def loop_of_no_iterations(xp, x):
    step, total = xp.log(x[0]), x[1]
    for _ in range(int(x[0])):
        ag.set_loop_options(maximum_iterations=5)
        total = total + step
    return total


PROGRAMS = {f"clip_by_{name}": clipping(size) for name, size in SIZES.items()} | {
    program.__name__: program
    for program in (
        early_return,
        kept_on_one_path,
        builtin_max,
        traced_index,
        inner_branch,
        from_an_earlier_branch,
        for_another_result,
        unused_result_of_a_branch,
        branch_in_a_loop,
        from_a_loop,
        only_the_last_iteration,
        all_but_the_last_iteration,
        unused_result_of_a_loop,
        last_of_a_list,
        before_a_break,
        loop_of_no_iterations,
    )
}
