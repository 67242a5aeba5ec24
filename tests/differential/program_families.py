"""What the programs of each family are made of.

In a template, `$name` is replaced by one of the rule's choices. Rules with one-letter names may recur: `$n` is a small
Python integer and `$t` a test. `$index` and `$item` are those of an enclosing loop. The arguments are a float32 `x`,
Python integers `a` and `b`, and float32 vectors `xs` and `ys`.

Nothing here depends on what the manual leaves to the framework: no array holds integers, no index into an array of the
framework is out of range, no `+=` has a whole array on its left, and a float's domain error always has its handler.
"""

from typing import NamedTuple


class Family(NamedTuple):
    variables: dict  # A name's setup, and what the result shows of it. A setup may use the names before it.
    rules: dict
    statements: list
    result: str | None = None  # In place of what the variables show.
    gradient: bool = False
    integer_bits: int = 31  # A graph may fail with OverflowError once a Python integer needs more.


def shown(**starts):
    return {name: (f"{name} = {start}", name) for name, start in starts.items()}


COMMON_VARIABLES = {"a": ("a = int(a)", None), "b": ("b = int(b)", None), **shown(c=1)}
INTEGERS = ["a", "b", "c", "$index", "$small", "($n + $n)", "($n - $n)", "($n if $t else $n)", "max($n, $n)"]
TESTS = ["a > 2", "b > 2", "x > 0", "a % 2", "$index % 2 == 0", "$n < $n", "($t and $t)", "($t or not $t)"]
COMMON_RULES = {"small": ["0", "1", "2", "3"], "bit": ["0", "1"], "n": INTEGERS, "t": TESTS}

FLOATS = Family(
    variables=shown(u=0, v=1.5, y="float(x)"),
    rules={
        "place": ["u", "v", "y"],
        "f": [
            *["x", "$place", "$place", "$item", "0.5", "-1.25", "a", "xs[$small]"],
            *["($f + $f)", "($f - $f)", "($f * $f)", "($f / 2)", "($f % 1.5)", "($f // 0.5)", "-$f", "abs($f)"],
            *["min($f, $f)", "max($f, $f)", "($f if $t else $f)", "($f or $f)", "float($n)", "xs[$n % 4]"],
            *["int($f)", "round($f)", "math.floor($f)", "math.ceil($f)", "math.fabs($f)", "divmod($f, 2)[$bit]"],
            *["sum(w * $place for w in xs)", "sum(w for w in xs if w > $place)", "max(xs, key=abs)"],
        ],
        "t": [*TESTS, "$item > 0", "$f < $f", "$f == $f", "0 <= $f < 2", "any(w > $place for w in xs)"],
    },
    statements=[
        *["$place = $f", "$place += $f"] * 10,
        *["$place *= $f", "$place /= 2", "u, v = v, $f", "c = int($f) % 7", "c = round($f * 2)"],
        "u = xp.sum(xp.asarray(($f if $t else xs) * 2))",
        "start = $n % 3\nv = xp.sum(xs[start : start + 2])",
        "v = sum(xp.sum(ys[j : j + 2]) for j, _ in enumerate(ys))",
    ],
)

BOOLEANS = Family(
    variables=shown(f="a > 1", g=True, total=0),
    rules={
        "flag": ["f", "g"],
        "p": [
            *["$flag", "$flag", "True", "($index > 1)", "(b < 4)", "bool(x > 0)", "(not $p)", "($n < $n)"],
            *["($p & $p)", "($p | $p)", "($p ^ $p)"] * 2,
            *["($p and $p)", "($p or $p)", "($p == $p)", "($p if $t else $p)", "max($p, $p)", "($n in (1, 2))"],
            *["any(w > x for w in xs)", "all([$p, $p])"],
        ],
        "n": [*INTEGERS, "$flag", "($p + $p)", "($p - $p)", "-$p", "($p * 3)", "($p << 2)", "sum([$p, $p])"],
        "t": [*TESTS, "$flag", "$p"],
    },
    statements=[
        *["$flag = $p", "$flag &= $p", "$flag |= $p", "$flag ^= $p", "f, g = g, $p", "c = $n % 7", "c = $p"],
        *["total += $p + $p", "total += ($p & $p) + ($p | $p)", "total = $p - $p", "total += $p", "total += $n"],
        *["total += (5, 7)[$p]", "total += abs($p) + $p ** 2", "total += $p // 1 + $p % 2"],
    ],
)

# The results are reduced, since no framework can return an integer that is too wide.
BIG_INTEGERS = Family(
    variables={"h": ("h = 7", "h % 1009, h > 0"), "k": ("k = a + 1", "k % 1009, k > 0")},
    rules={
        "place": ["h", "k"],
        "large": ["31", "1000", "46341", "65537", "16777217", "1000000007", "2147483647"],
        "g": [
            *["$place", "$place", "a", "$index", "$large"],
            *["($g * $g)", "($g * $large)", "($g + $g)", "($g - $g)", "-$g", "abs($g)", "($g % $large)"],
            *["($g // 7)", "($g >> 3)", "($g << $index)", "($g << 20)", "($g ^ $g)", "($g & 0xFFFF)", "$index ** 9"],
            *["2 ** (a * 6)", "max($g, $g)", "($g if $t else $g)", "round($g, 2)", "sum([$g, $g])"],
        ],
        "t": [*TESTS, "$g < $g", "$g % 3 == 0"],
    },
    statements=[
        *["$place = $g", "$place += $g", "$place -= $g", "$place *= $large", "$place <<= 9", "c = $g % 7"],
        *["$place = ($place * $large + $g) % $large", "h, k = k, h + $g", "$place = ($place * 31 + $index) % 1009"],
        "c = int((np.arange(8) + 1_700_000_000_000)[$index % 8] % 1000)",
    ],
)

# An integer shares a variable with a float, whose 24 bits cannot hold it.
MIXED_NUMBERS = Family(
    variables={
        "best": ("best = math.inf", "-1 if best == math.inf else int(best) % 1009"),
        "m": ("m = 0.5", "int(m) % 1009"),
        "stamp": ("stamp = 1700000001 + a", None),
    },
    rules={
        "place": ["best", "m"],
        "whole": ["a", "$index", "(b + 100)", "(stamp - $index)", "(16777217 + 2 * b)", "16777217"],
        "t": [*TESTS, "$whole < $place", "$whole == $place"],
    },
    statements=[
        *["$place = $whole", "$place = $whole if $t else 1.5", "best = min(best, $whole)", "m = max(m, $whole)"],
        *["m += 1", "c = int(m) % 7", "c += $whole > $place", "if $whole < best:\n    best, c = $whole, $index"],
    ],
    integer_bits=24,
)

CONTAINERS = Family(
    variables={
        "p": ("p = [1, 2]", "*p"),
        "q": ("q = [a, 4]", "*q"),
        "r": ("r = p", "*r"),
        "rows": ("rows = [q, [5, 6]]", "*rows[0], *rows[1]"),
        "d": ("d = {'k': 0, 'items': p}", "d['k'], *d['items']"),
        "e": ("e = {'k': b, 'items': [7, 8]}", "e['k'], *e['items']"),
        "log": ("log = []", "sum(entry[0] for entry in log)"),
    },
    rules={
        "name": ["p", "q", "r"],
        "dict": ["d", "e"],
        "list": ["$name"] * 6 + ["rows[$bit]", "$dict['items']"],
        "n": [*INTEGERS, "$list[$bit]", "$list[$bit]", "$dict['k']", "$list[$n % 2]", "sum($list)"],
        "t": [*TESTS, "$list is $list", "$list is not $list", "$list == $list", "d is e"],
    },
    statements=[
        *["$list[$bit] = $n % 23", "$list[$bit] += 1"] * 4,
        *["$name = $list", "$name = $list", "p, q = q, p", "$name = [$n % 23, $n % 23]", "$name = list($list)"],
        *["$name = $list if $t else $list", "$name = lib.choose($t, $list, $list)", "$name = rows[$n % 2]"],
        *["$list[$n % 2] = $n % 23", "$list[:] = $list", "$list.reverse()", "lib.poke($list, $n, $n % 23)"],
        *["rows[$bit] = $list", "rows.reverse()", "rows[$n % 2][0] += 1"],
        *["$dict['items'] = $list", "log.append($list)"],
        *["$dict['k'] = $n % 23", "$dict.update(k=$n % 23)", "d, e = e, d", "d = e", "e = dict(d)"],
        *["c += $list is $list", "c = $n % 7", "q[0] = p[0] + 1\nq[1] = (p[0] + p[1]) % 23\np = q"],
    ],
)

# `p`, `q` and `r` are never views, since whether a view of a whole array `is` that array is the framework's choice.
ARRAYS = Family(
    variables=shown(
        p="xs * 1",
        q="xs + 1",
        r="p",
        m="xp.stack([xs, xs * 2])",
        square="xs.reshape(2, 2) + 2",
        v="m[1]",
        buffer="np.ones(4, np.float32)",
    ),
    rules={
        "name": ["p", "q", "r"],
        "array": ["$name", "$name", "$name", "v", "v", "m[$bit]"],
        "view": ["m[$bit]", "$array[::-1]", "$array[:]", "square.ravel()", "square.reshape(-1)", "m.T[:, $bit]"],
        "copy": [
            *["square.T.ravel()", "square.T.reshape(-1)", "square.flatten()", "m[:, ::2].T.ravel()", "$array.copy()"],
            *["xp.array($array)", "xp.conj($array)", "xp.positive($array)", "$array[np.array([1, 0, 3, 2])]"],
        ],
        "f": ["x", "$item", "2.5", "7.0", "$array[$small]", "$array[$n % 4]", "($f + $f)", "xp.sum($array)"],
        "t": [*TESTS, "$name is $name", "$f > $f"],
    },
    statements=[
        *["$array[$small] = $f", "$array[$n % 4] += 1"] * 3,
        *["$name = $name", "p, q = q, p", "$name = $array + $f", "$name = $name if $t else $name", "c += p is r"],
        *["v = $view", "v = $copy", "v = m[$n % 2]"],
        *["v = $view\nv[$small] = $f", "v = $copy\nv[$small] = $f"] * 2,
        *["$array[1:] = $array[:-1]", "$array[...] += $array", "p[p > $f] = 0.5", "lib.poke($array, $n, $f)"],
        *["m[$n % 2, $small] = $f", "m[:, $small] *= 2", "square.T[0, 1] = $f", "for row in m:\n    row[0] += 1"],
        *["buffer[$small] = $f", "$name = xs * buffer[:]\nbuffer[:] = $small", "$name = $array + buffer"],
    ],
)

OBJECTS = Family(
    variables={
        "one": ("one = lib.Box(1)", "one.v"),
        "two": ("two = lib.Box(b)", "two.v"),
        "same": ("same = one", "same.v"),
        "record": ("record = lib.Record(2)", "record.v"),
        "other": ("other = lib.Record(a)", "other.v"),
        "slotted": ("slotted = lib.Slotted()", "slotted.v"),
        "space": ("space = types.SimpleNamespace(v=3)", "space.v, getattr(space, '_seen', 0)"),
        "local": ("local = threading.local(); local.v = 0", "local.v"),
        "group": ("group = {lib.Box()}", "sum(each.v for each in group)"),
        "keys": ("keys = {lib.Box(): 0}", "sum(each.v for each in keys)"),
        "values": ("values = {0: lib.Box()}.values()", "sum(each.v for each in values)"),
        "cells": ("cells = np.array([lib.Box()], dtype=object)", "cells[0].v"),
        "proxy": ("proxy = types.MappingProxyType({0: lib.Box()})", "proxy[0].v"),
        "weak": ("kept = lib.Slotted(); weak = weakref.ref(kept)", "weak().v"),
    },
    rules={
        "box": ["one", "two", "same"],
        "object": ["$box"] * 4 + ["record", "other", "slotted", "space", "local", "cells[0]", "proxy[0]", "weak()"],
        "n": [*INTEGERS, "$object.v", "$object.v", "$box.half", "$box.add($n)"],
        "t": [*TESTS, "$box is $box", "record is other", "$object.v > 1"],
    },
    statements=[
        *["$object.v = $n % 23", "$object.v += 1", "lib.bump($object, $n)"] * 3,
        *["setattr($object, 'v', $n % 23)", "$box.half = $n % 5", "$box.add($n)", "c = $n % 7", "space._seen = 1"],
        *[f"for each in {holder}:\n    each.v += 1" for holder in ("group", "keys", "values", "(one, two)")],
        *["$box = $box", "record, other = other, record", "record = lib.Record($n % 23)", "other = record"],
        *["c += max(record, other, key=lambda each: each.v) is record", "(record if $t else other).v += 1"],
    ],
)

CALLEES = Family(
    variables={
        **shown(d=2),
        "box": ("box = lib.Box()", "box.v"),
        "add": ("add = lib.counter()", "add(0)"),
        "send": ("send = lib.dispatcher()", "send('even', 0), send('odd', 0)"),
        "count": ("lib.calls = 0; count = lib.count", "count(0)"),
        "imported": ("imported = lib.count_by_import; imported(None)", "imported(0)"),
        "grow": ("def grow(by):\n    nonlocal d\n    if by > d:\n        d = (d + by) % 13\n    return d", None),
    },
    rules={
        "place": ["c", "d"],
        "effect": ["add", "count", "imported", "grow", "box.add"],
        "n": [
            *[*INTEGERS, "d", "$effect($n)", "$effect($n)", "send('odd', $n)", "lib.clamp($n)", "lib.first_factor($n)"],
            *["lib.clamp($n, high=$n)", "lib.clamp(*($n, $n))", "lib.countdown($n, 2)", "sum(lib.multiples($n))"],
            *["(lambda k, j=$n: k if k > j else -j)($n)", "sum(map(lib.clamp, ($n, $n)))", "($n and $n)"],
        ],
    },
    statements=[
        *["$place = $n % 23", "$effect($n)"] * 3,
        *["send('even', $n)", "$t and $effect($n)", "c, d = d, $effect($n)", "with lib.raised(box):\n    c = box.v"],
        *["c = sum([$effect(k) for k in (1, 2)])", "c += any($effect(k) > 2 for k in (1, 2, 3))"],
    ],
)

HANDLERS = Family(
    variables={
        **shown(d=0, u=0.5),
        "items": ("items = [4, 5, 6]", None),
        "table": ("table = np.array([1.0, 2.0, 3.0], np.float32)", None),
        "kinds": ("kinds = [LookupError, ValueError]", None),
    },
    rules={
        "risky": [
            *["if $t: raise KeyError('key')", "if $t: raise lib.Rejected('no')", "assert $t", "d = lib.checked($n)"],
            *["d = 12 // ($n % 3)", "d = 7 % ($n % 2)", "d = 1 << ($n % 4 - 1)"],
            *["d = items[$n % 4]", "u = table[$n % 4]"],
            *["d = {0: 3, 1: 5, 2: 8}[$n % 4]", "d = items[$small]", "d = 6 // $small", "d = $n % 5"],
        ],
        "caught": [
            *["KeyError", "IndexError", "ZeroDivisionError", "ValueError", "AssertionError", "OSError", "Exception"],
            *["(LookupError, ArithmeticError)", "tuple(kinds)", "kinds[$bit]", "(LookupError if kinds else OSError)"],
        ],
        "recover": ["c += 2", "d = -1", "pass", "c = $n % 7", "raise", "return RESULT"],
    },
    statements=[
        *["try:\n    $risky\nexcept $caught:\n    $recover"] * 4,
        "try:\n    c += 1\n    $risky\n    c += 1\nexcept $caught:\n    $recover\nelse:\n    d += 1",
        "try:\n    $risky\nexcept $caught:\n    $recover\nexcept $caught:\n    c = 9",
        "try:\n    try:\n        $risky\n    finally:\n        c += 1\nexcept $caught:\n    $recover",
        "with contextlib.suppress($caught):\n    $risky\n    c += 1",
        "try:\n    u = 1 / float($n % 3)\nexcept ZeroDivisionError:\n    u = -1.0",
        "try:\n    u = math.sqrt(($n % 3 - 1) * 4)\nexcept ValueError:\n    u = -1.0",
        *["$risky", "c = $n % 7", "d += 1"] * 2,
    ],
)

# `u` and `v` stay exact and steer the branches. `r`, `norm` and `spare` may be rounded, and have infinite slopes at 0.
GRADIENTS = Family(
    variables=shown(u="x", v=0.5, r=0.0, norm=1.0, spare=0.0),
    rules={
        "place": ["u", "v"],
        "f": [
            *["x", "x", "$place", "$place", "(x * $item)", "0.5"],
            *["($f + $f)", "($f - $f)", "($f * $f)", "($f if $t else $f)", "max($f, $f)", "xp.sum(xs * $f)"],
        ],
        "steep": ["xp.sqrt(($f) ** 2)", "xp.sqrt(x * x + $place * $place)", "xp.log(($f) ** 2)", "xp.divide(1, $f)"],
        "t": [*TESTS, "$item > 0", "$f > $f", "$place != 0", "xp.sqrt(($f) ** 2) > 1"],
    },
    statements=[
        *["$place = $f", "$place = $place + $f", "u, v = v, $f", "r = r + $f"] * 2,
        *["spare = spare + $steep", "spare = $steep", "r = $steep", "r = r + $steep", "r = spare if $t else r"],
        *["r = lib.choose($t, $f, $steep)", "r = r + (xp.log(u) if u > 0 else u)", "r, spare = $f, $steep"],
        "norm = xp.sqrt(($f) ** 2)\nif norm > 1:\n    r = r + x / norm",
    ],
    result="(u + 2 * v + r, spare)[0]",
    gradient=True,
)

FAMILIES = {
    "floats": FLOATS,
    "booleans": BOOLEANS,
    "big_integers": BIG_INTEGERS,
    "mixed_numbers": MIXED_NUMBERS,
    "containers": CONTAINERS,
    "arrays": ARRAYS,
    "objects": OBJECTS,
    "callees": CALLEES,
    "handlers": HANDLERS,
    "gradients": GRADIENTS,
}
