"""One function that uses most of the runtime's operators."""


def everything(xp, n, values):
    import contextlib

    class Base:
        def gain(self):
            return 2

    class Scaled(Base):
        def gain(self):
            return super().gain() if n > 1 else 1

    def fill(array):
        array[0] = n
        return 1

    def framed(k):
        try:
            return len(locals())
        except KeyError:
            return k

    def doubled():
        for value in values:
            yield value * 2

    assert n >= 0, f"{n} is negative"
    label = f"{len(values)} values"
    total, weight, outputs, out = 0, 1, [], +values
    for value in values:
        outputs.append(value if value > 0 or n == 0 else -value)
    stacked = xp.stack(outputs) + len(outputs)
    fill(out)
    out[n % 2 : n % 2 + 2] += 1
    for i in range(n):
        if not i % 2:
            continue
        weight *= 2
        last = i
        if 0 < i < 5 and (half := total / 2) > 1:
            total += half
            break
        total += 2**i
    else:
        total -= 1
    while weight > 1:
        weight //= 2
        out[1] += weight
    with contextlib.nullcontext():
        try:
            first, *_ = values
        except KeyError:
            first = 0
    match n, 1:
        case (0, _):
            total = total or 5
        case (int(k), 1) if k > 2:
            total += last
    counts = {"seen": 0}
    try:
        counts["seen"] += -(~len(values)) + framed(n)
    finally:
        counts.pop("absent", None)
    positive = sum(value for value in values if value > 0)
    kept = [k for k in range(4) if k % 2]
    return (
        total
        + weight
        + counts["seen"]
        + first
        + positive
        + xp.sum(stacked + out)
        + sum(doubled())
        + Scaled().gain()
        + len(label + str(kept))
    )
