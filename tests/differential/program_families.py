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
    has_long_loops: bool = False  # Over plain ranges, nested and triangular, and with no options.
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

ALTERNATIVES = Family(
    variables={
        "best": ("best = None", "-1 if best is None else best"),
        "last": ("last = None if b > 5 else 2", "-1 if last is None else last"),
        "mode": ("mode = 'idle'", "mode == 'idle', len(mode)"),
        "phase": ("phase = lib.Phase.SOLID", "phase.value"),
        "act": ("act = lib.clamp", "act(7)"),
        "parts": ("parts = (1,)", "len(parts), parts[-1]"),
        "one": ("one = lib.Box(1)", "one.v"),
        "two": ("two = lib.Box(b)", "two.v"),
        "chosen": ("chosen = one", "chosen.v, chosen is one"),
        "found": ("found = None", "found.v if found else -1"),
        "info": ("info = {'k': 1}", "len(info), info.get('extra', -1)"),
    },
    rules={
        "place": ["best", "last"],
        "word": ["'idle'", "'run'", "'stopped'", "mode"],
        "member": ["lib.Phase.SOLID", "lib.Phase.LIQUID", "lib.Phase.GAS"],
        "function": ["lib.clamp", "lib.first_factor", "abs", "act"],
        "box": ["one", "two", "chosen"],
        "optional": ["None", "$place", "$small", "$n % 23", "lib.half_if_even($n)", "info.get('extra')"],
        "n": [
            *[*INTEGERS, "($place or 0)", "(3 if $place is None else $place)", "len(mode)", "phase.value", "act($n)"],
            *["sum(parts)", "$box.v", "info.get('extra', 0)", "{'idle': 1, 'run': 2}.get(mode, 5)"],
            "(lib.clamp, abs, lib.first_factor)[$n % 3]($n)",
        ],
        "t": [
            *[*TESTS, "$place is None", "$place is not None", "$place", "$place == 2", "isinstance($place, int)"],
            *["mode == $word", "mode in ('run', 'idle')", "mode.startswith('s')", "phase is $member", "found"],
            *["phase != $member", "act is abs", "len(parts) > 1", "chosen is $box", "'extra' in info"],
        ],
    },
    statements=[
        *["$place = $optional", "mode = $word", "phase = $member", "c = $n % 7"] * 2,
        *["best, last = last, $optional", "if best is None or $n < best:\n    best = $n % 23", "c = ($place + 1) % 7"],
        *["if $place is not None:\n    c += $place", "mode = ('run', 'idle', 'off')[$n % 3]", "mode = mode.upper()"],
        *["act = $function", "parts = ($n % 23, 2)", "parts = parts[:1]", "parts = (*parts[:2], $n % 5)"],
        *["chosen = $box", "chosen = (one, two)[$n % 2]", "$box.v = $n % 23", "chosen.add($n)", "found = None"],
        *["found = lib.Record($n % 23)", "if found is not None:\n    found.v += 1", "phase = lib.NEXT_PHASE[phase]"],
        *["info['extra'] = $n % 23", "info.pop('extra', None)", "c = info['extra']"],
        "match mode:\n    case 'idle':\n        mode = 'run'\n    case 'run' if $t:\n        c += 1",
    ],
)

GROWING = Family(
    variables={
        "items": ("items = [2]", "len(items), lib.digest(items)"),
        "stack": ("stack = []", "len(stack), lib.digest(stack)"),
        "same": ("same = items", "len(same)"),
        "queue": ("queue = collections.deque([a])", "lib.digest(queue)"),
        "recent": ("recent = collections.deque(maxlen=3)", "lib.digest(recent)"),
        "pairs": ("pairs = []", "lib.digest(k + 2 * j for k, j in pairs)"),
        "records": ("records = []", "lib.digest(each.v for each in records)"),
        "rows": ("rows = [xs]", "sum(row[1] for row in rows)"),
    },
    rules={
        "list": ["items", "items", "stack", "stack", "same"],
        "deque": ["queue", "recent"],
        "any": ["$list", "$list", "$deque"],
        "n": [
            *[*INTEGERS, "len($any)", "sum($any)", "max($any, default=0)", "($any[-1] if len(items) > 9 else 1)"],
            *["$any.count($small)", "lib.digest($list[1:])", "sum($list[-2:])", "lib.digest(reversed($any))"],
        ],
        "t": [*TESTS, "$any", "not $any", "len($any) > 1", "$n in $any", "items == stack", "any(k > 2 for k in $any)"],
    },
    statements=[
        *["$any.append($n % 23)"] * 8,
        *["if stack:\n    c = stack.pop()", "if queue:\n    c = queue.popleft()", "c = $n % 7"] * 2,
        *["c = $any.pop()", "c = $any[$n % 2]", "$any.extend([$n % 23, 1])", "$list += [$n % 23]", "$any.clear()"],
        *["$list.insert($n % 3, 9)", "if 2 in items:\n    items.remove(2)", "$any.reverse()", "$list.sort()"],
        *["$deque.appendleft($n % 23)", "$deque.rotate($small)", "if items:\n    items[-1] += 1", "del $list[:1]"],
        *["if items:\n    c = items.pop(0)", "stack = $list[:$n % 3]", "stack = sorted($any, reverse=True)"],
        *[
            "stack = [k + 1 for k in $any if k % 2]",
            "stack = [k for k in range($n % 4)]",
            "items, stack = stack, items",
        ],
        *["stack = [int(w) for w in xs if w > x]", "while stack and stack[-1] > $n:\n    stack.pop()"],
        *["for k in $any:\n    c = (2 * c + k) % 7", "for j, k in enumerate(items):\n    items[j] = (k + j) % 23"],
        *["pairs.append(($n % 5, $index))", "pairs.sort()", "if pairs:\n    c, _ = pairs.pop()"],
        *["records.append(lib.Record($n % 23))", "if records:\n    records[-1].v += 1", "rows.append(xs + $item)"],
        *["records.sort(key=lambda each: -each.v)", "if len(rows) > 2:\n    rows.pop(0)"],
    ],
)

# A set is only read in ways that do not show its order.
KEYED = Family(
    variables={
        "seen": ("seen = set()", "len(seen), sum(seen)"),
        "cells": ("cells = {(0, 1)}", "len(cells), (1, 1) in cells"),
        "table": ("table = {1: 5}", "lib.digest(table), lib.digest(table.values())"),
        "counts": ("counts = collections.Counter()", "len(counts), counts[1], sum(counts.values())"),
        "totals": ("totals = collections.defaultdict(int)", "lib.digest(k + 3 * v for k, v in totals.items())"),
        "heap": ("heap = []", "len(heap), lib.digest(sorted(heap))"),
        "tasks": ("tasks = [(2, 0)]", "lib.digest(k + 3 * j for k, j in sorted(tasks))"),
        "ordered": ("ordered = [1, 4]", "lib.digest(ordered)"),
    },
    rules={
        "key": ["a % 4", "b % 3", "$index", "$small", "$n % 5"],
        "dict": ["table", "table", "counts", "totals"],
        "n": [
            *[*INTEGERS, "len(seen)", "len($dict)", "$dict.get($key, 7)", "counts[$key]", "totals[$key]"],
            *["max(seen, default=0)", "bisect.bisect_left(ordered, $key)", "(heap[0] if heap else 0)"],
        ],
        "t": [*TESTS, "$key in seen", "$key not in $dict", "seen", "$dict", "heap", "($key, $bit) in cells"],
    },
    statements=[
        *["seen.add($key)", "$dict[$key] = $n % 23", "heapq.heappush(heap, $n % 23)", "c = $n % 7"] * 3,
        *["seen.discard($key)", "seen.remove($key)", "seen |= {$key, 1}", "seen.update(($key, $key))", "seen.clear()"],
        *["seen = {k % 3 for k in table}", "c = len(seen & {1, 2})", "cells.add(($key, $bit))", "c = table[$key]"],
        *["counts[$key] += 1", "totals[$key] += $n % 5", "table[$key] = table.get($key, 0) + 1"] * 2,
        *["c = $dict.pop($key, 3)", "c = table.setdefault($key, 4)", "del table[$key]", "counts.update([$key, $key])"],
        *["if counts:\n    c = counts.most_common(1)[0][0]", "if table:\n    c = min(table, key=table.get)"],
        *["table = {k: v + 1 for k, v in table.items() if v % 3}", "for k in sorted(seen):\n    c = (2 * c + k) % 7"],
        *["if heap:\n    c = heapq.heappop(heap)", "heapq.heappush(tasks, ($key, $index))"] * 2,
        *["c = heapq.heappushpop(heap, $key)", "if tasks:\n    _, c = heapq.heappop(tasks)"],
        *["bisect.insort(ordered, $key)", "heap = [$key, 3, $key]\nheapq.heapify(heap)"],
    ],
)

SIZES = Family(
    variables={
        "p": ("p = xs * 1", "len(p), xp.sum(p * xp.arange(1, len(p) + 1))"),
        "q": ("q = ys[:3] + 1", "q.shape[0], xp.sum(q), xp.sum(q[:1])"),
        **shown(u=0.0, out="xs + 2"),
    },
    rules={
        "name": ["p", "q"],
        "whole": ["xs", "ys", "$name", "$name"],
        "bound": ["a % 5", "b", "$index", "-(a % 3)", "$n % 6"],
        "v": [
            *["$name", "$name", "$whole[:$bound]", "$whole[$bound:]", "$whole[$bound:$bound]", "xs[xs > x]"],
            *["p[p != $item]", "q[q < x]", "ys[xp.nonzero(ys > x)[0]]", "xs[xp.where(xs < x)]", "$name[::-1]"],
            *["($v + $item)", "($v * 2)", "abs($v)", "xp.sort($v)", "xp.cumsum($v)", "xp.maximum($v, x)", "$v[1:]"],
            *["xp.diff($v)", "xp.where(p > 0, p, x)", "q[xp.argsort(q)]", "$v[::2]", "xp.ones($bound % 4)"],
        ],
        "f": ["x", "$item", "xp.sum($v)", "xp.sum($name)", "(p @ p)", "sum($v)", "xp.sum($v > 0) * 0.5"],
        "n": [*INTEGERS, "len($v)", "$name.size", "int(xp.count_nonzero($v))"],
        "t": [*TESTS, "len($name) > 2", "xp.any($v > 1)", "xp.all($v > 0)", "$f > 0"],
    },
    statements=[
        *["$name = $v * 1"] * 6,
        *["u = $f", "u = u + $f", "c = $n % 7"] * 2,
        *["p = xp.concatenate([p, xs[:1] + $item])", "q = xp.append(q, $item)", "$name = $name[1:] * 1"],
        *["if len(p):\n    u = p[-1] + xp.max(p)", "if q.size:\n    c = int(xp.argmin(q))", "u = xp.min($v)"],
        *["if len(p) > 1:\n    p[1] = $f", "$name[:$bound] = $item", "out[$bound:] = $f", "p[p > x] = 0.5"],
        *["k = $n % 5\nout[:k] = ys[:k] * 2", "k = $n % 5\nu = xs[:k] @ ys[:k]", "for w in $v:\n    u = w - u"],
        *["while len(q) > 1 and q[0] > x:\n    q = q[1:] * 1", "first = $n % 3\nu = xp.sum(xs[first : first + 2])"],
        "k = $n % 3\nu = xp.sum(ys[:16].reshape(4, 4)[:k] @ xs)",
    ],
)

STATE_AT_RAISE = Family(
    variables={
        **shown(d=0, out="xs * 1"),
        "box": ("box = lib.Box()", "box.v"),
        "log": ("log = []", "lib.digest(log)"),
    },
    rules={
        "change": ["c += 1", "d = $n % 7", "box.add($n)", "box.v += 2", "log.append($index)", "out[$small] += 1"],
        "risky": [
            *["if $t: raise lib.Overdrawn($n % 9)", "lib.withdraw(box, $n % 9)", "d = lib.withdraw(box, a)"],
            *["lib.withdraw_each(box, $n % 4)", "if $t: raise ValueError(f'bad {c}')", "assert $t, f'{a} and {x}'"],
            *["d = lib.checked(a + c)", "d = 12 // (b % 3)", "d = log.pop()", "if $t: raise KeyError($n % 5)"],
            "if $t: raise lib.Described($n % 9)",
        ],
        "caught": ["lib.Overdrawn", "ValueError", "LookupError", "(ValueError, AssertionError)", *["Exception"] * 3],
        "recover": ["$change", "$change", "c += 3", "d = box.v", "pass", "raise", "return RESULT", "$risky"],
        "n": [*INTEGERS, "d", "box.v"],
    },
    statements=[
        *["try:\n    $change\n    $risky\n    $change\nexcept $caught:\n    $recover"] * 3,
        "try:\n    $risky\n    $change\n    $risky\nexcept $caught:\n    $recover\nelse:\n    $change",
        "try:\n    $risky\n    $change\nexcept $caught:\n    $recover\nfinally:\n    $change",
        "try:\n    $risky\nexcept lib.Overdrawn as error:\n    d = error.missing\nexcept $caught:\n    $recover",
        "try:\n    $change\n    lib.withdraw(box, $n % 9)\nexcept lib.Overdrawn as error:\n    c += error.missing",
        "try:\n    if $t: raise KeyError($n % 5)\n    $change\nexcept KeyError as error:\n    d = error.args[0]",
        "try:\n    $risky\nexcept Exception as error:\n    c += isinstance(error, ValueError)",
        "try:\n    for k in range($n % 4):\n        $change\n        $risky\nexcept $caught:\n    $recover",
        "for k in range(b % 4):\n    try:\n        $risky\n        break\n    except $caught:\n        $change",
        "try:\n    try:\n        $risky\n    except $caught as error:\n        $change\n"
        "        raise KeyError(1) from error\nexcept $caught:\n    $recover",
        "try:\n    with lib.raised(box):\n        $risky\nexcept $caught:\n    $recover",
        "with contextlib.suppress($caught):\n    $change\n    $risky\n    $change",
        *["$change", "$change", "$risky"],
    ],
)

RECURSION = Family(
    variables={
        **shown(d=2, out="xs * 1"),
        "box": ("box = lib.Box()", "box.v"),
        "log": ("log = []", "lib.digest(log)"),
        "walk": (
            "def walk(k):\n    nonlocal d\n    if k <= 0:\n        return d\n    d = (d + k) % 13\n"
            "    return (walk(k - 2) + d) % 11",
            None,
        ),
    },
    rules={
        "depth": ["a", "b % 4", "$index % 4", "$small", "$n % 5"],
        "call": [
            *["lib.gcd($depth, $depth)", "lib.fibonacci($depth)", "lib.is_even($depth)", "lib.digit_sum(a * 37)"],
            *["lib.search(ys, x, 0, $depth)", "lib.hanoi($depth % 4, box)", "walk($depth)", "lib.subsets($depth % 4)"],
            *["lib.extremes(a, a + $depth)[$bit]", "(lib.first_multiple($depth, 3) or 0)"],
        ],
        "n": [*INTEGERS, "d", "$call"],
        "t": [*TESTS, "lib.is_even($depth)"],
    },
    statements=[
        *["c = $call % 7", "d = (d + $call) % 13"] * 3,
        *["lib.in_order($depth % 4, log)", "lib.reverse(out, $bit, $depth % 4)", "c = $n % 7", "box.add($n)"],
        "try:\n    c = lib.descend($depth, box)\nexcept lib.Overdrawn as error:\n    c = error.missing",
        "def own(k, j):\n    if k <= 0 or $t:\n        return j\n"
        "    return (own(k - 1, $n % 5) + k) % 9\nc = own(a, 1)",
    ],
)

GENERATORS = Family(
    variables={
        **shown(d=0),
        "box": ("box = lib.Box()", "box.v"),
        "stream": ("stream = lib.naturals(a)", "next(stream)"),
    },
    rules={
        "count": ["a", "b % 4", "$index % 4", "$small", "$n % 5"],
        "g": [
            *["lib.odd_below($count)", "lib.collatz($count + 1)", "lib.signs(xs, x)", "lib.counted($count, box)"],
            *["lib.multiples($count)", "lib.both($count)", "lib.until_three(lib.odd_below($count))"],
            *["(k + 1 for k in $g if k != $count)", "lib.until_three($g)", "(k for k in range($count) if k % 3)"],
            *["itertools.islice(lib.naturals($count), 3)", "itertools.chain($g, $g)", "map(lib.clamp, $g)"],
        ],
        "n": [*INTEGERS, "d", "sum($g)", "max($g, default=0)", "next($g, 5)", "len(list($g))", "lib.digest($g)"],
        "t": [*TESTS, "any(k > 2 for k in $g)", "all($g)", "3 in $g"],
    },
    statements=[
        *["for k in $g:\n    d = (2 * d + k) % 13", "c = $n % 7", "d = lib.digest($g)"] * 2,
        *["for k in $g:\n    if k > $count:\n        break\n    c += 1\nelse:\n    d += 1", "c = next($g) % 7"],
        *["for j, k in enumerate($g):\n    d = (d + j * k) % 13", "for j, k in zip($g, $g):\n    d = (d + j - k) % 13"],
        *["for k in $g:\n    box.v = (box.v + k) % 17", "d = lib.digest(sorted($g))", "c = next(stream) % 7"],
        *["for k in stream:\n    if k % 3 == 0:\n        break", "d = sum($g) % 13", "c = next($g, 5) % 7"],
        "def own():\n    for k in range($count):\n        if $t:\n            yield k\n"
        "    yield 4\nd = lib.digest(own())",
    ],
)

# As in GRADIENTS, with loops that no bound limits. The longest are reversed in several blocks, from checkpoints.
LOOP_GRADIENTS = Family(
    variables={
        **shown(u="x", v=0.5, r=0.0),
        "kept": ("kept = [x]", None),
        "best": ("best = None", None),
    },
    rules={
        "place": ["u", "v"],
        "f": ["x", "x", "$place", "(x * $item)", "0.5", "($f + $f)", "($f - $f)", "($f if $t else $f)", "max($f, $f)"],
        "smooth": ["xp.sin(r) / 2 + $place", "xp.sin(r + x) / 2", "r + xp.sin(x * $item) / 8", "r / 2 + xp.sin($f)"],
        "t": [*TESTS, "$item > 0", "$f > $f"],
    },
    statements=[
        *["$place = $f", "r = $smooth", "u, v = v, $f"] * 2,
        *["while abs(u) > 1:\n    u = u / 2\n    r = $smooth", "while v < 3:\n    v = v + abs(x) + 0.5"],
        *["for k in range(a * 45):\n    r = $smooth", "for k in range($index):\n    r = $smooth"],
        "for k in range(a):\n    for j in range(k):\n        r = $smooth",
        "while True:\n    v = v + 1\n    if v > $small:\n        break\n    r = $smooth",
        "while 0 < u < 4:\n    r = r + xp.log(u)\n    u = u - 1",
        *["r = r + xp.sum(xp.sqrt((xs * x)[xs * x > 0]))", "r = r + xp.sum(xp.sin(ys[:a] * u))"],
        *["kept.append($f)\nr = r + sum(kept) / 8", "if kept:\n    r = r + xp.sin(kept.pop())"],
        *["if best is None or u < best:\n    best = u\nr = r + best", "r = r + lib.power(xp.sin(u), b % 4)"],
        "try:\n    r = $smooth\n    lib.checked($n)\n    r = $smooth\nexcept ValueError:\n    r = r / 2",
    ],
    result="u + 2 * v + r",
    gradient=True,
)

# Most of these statements leave the iterations independent, and a few do not.
LONG_LOOPS = Family(
    variables={
        **shown(total=0.0, count=0, best=-9.0, at=-1, low="x", seen=False, last=0.0, clock=0.0),
        "out": ("out = ys * 1", "xp.sum(out * ys), out[0], out[-1]"),
        "grid": ("grid = xp.zeros((17, 17), np.float32)", "xp.sum(grid @ ys), grid[1, 2]"),
    },
    rules={
        "at": ["$index", "$index", "$index", "16 - $index", "$index - 1", "$index // 2", "b"],
        "f": ["ys[$at]", "ys[$at]", "x", "0.5", "$index / 2", "(ys[$at] - $f)", "abs($f)", "($f if $t else $f)"],
        "t": ["ys[$at] > 0", "ys[$at] > x", "$index % 3 == 0", "$index > 4", "b > 2", "($t and $t)", "(not $t)"],
        "beats": [">", ">="],
    },
    statements=[
        *["total += $f", "total -= $f", "count += 1", "count += $t", "out[$at] = $f", "out[$at] += $f"] * 2,
        *["low = min(low, $f)", "low = min($f, low)", "low = xp.minimum(low, $f)", "seen = seen or $t", "last = $f"],
        *["grid[$at, $at] = $f", "grid[$at, $at] += $f", "grid[$at] = ys * $f", "out[$at] = out[$at] + $f"],
        *["grid[$at, $at] = grid[$at, $at] - 1", "total = total / 2 + $f", "last = total", "out[$at] = count"],
        *["clock += 0.25", "total += clock", "count += clock > 2", "assert ys[$at] < 3 or $t"],
        *["item = $f\nif item $beats best:\n    best, at = item, $index"] * 2,
        "if ys[$index] $beats best and $t:\n    best = ys[$index]",
    ],
    has_long_loops=True,
)

LONG_LOOP_GRADIENTS = Family(
    variables={**shown(u="x", r=0.0, best="x", last=0.0), "out": ("out = ys * x", None)},
    rules={
        "f": ["x", "out[$index]", "(x * ys[$index])", "(x - ys[$index])", "($f * $f)", "($f if $t else $f)"],
        "steep": ["xp.sqrt(($f) ** 2)", "xp.log(($f) ** 2)", "xp.divide(1, $f)", "xp.sqrt(out[$index] ** 2)"],
        "t": ["ys[$index] > 0", "x != ys[$index]", "$index % 3 == 0", "x > 0", "($t and $t)"],
    },
    statements=[
        *["r = r + $f", "u = u * (1 + $f / 64)", "last = $steep", "u = u / 2 + $f", "r = r + $steep"],
        *["best = max(best, $f)", "best = max($f, best)", "best = xp.maximum(best, $f)"],
        "item = $f\nif item > 0:\n    r = r + xp.log(item)",
        "item = $f\nif item >= best:\n    best, last = item, $steep",
    ],
    result="u + r + 2 * best + last",
    gradient=True,
    has_long_loops=True,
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
    "alternatives": ALTERNATIVES,
    "growing": GROWING,
    "keyed": KEYED,
    "sizes": SIZES,
    "state_at_raise": STATE_AT_RAISE,
    "recursion": RECURSION,
    "generators": GENERATORS,
    "loop_gradients": LOOP_GRADIENTS,
    "long_loops": LONG_LOOPS,
    "long_loop_gradients": LONG_LOOP_GRADIENTS,
}
