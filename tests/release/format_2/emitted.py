# Converted by autograph_lite, format 2.
"""One function that uses most of the runtime's operators."""
from autograph_lite.runtime import load as _ag__
_ag__ = _ag__(2)

@_ag__.named('everything')
def tf__everything(xp, n, values):
    captured: ...
    continue_: ...
    half: ...
    i: ...
    k: ...
    last: ...
    parts_1: ...
    value: ...
    with _ag__.scope:
        first_bound = False
        last_bound = False
        import contextlib

        class Base:

            def gain(self):
                with _ag__.scope:
                    return 2

        class Scaled(Base):

            def gain(self):
                with _ag__.scope:
                    return _ag__.if_exp(_ag__.compare(n, '>', 1), lambda: _ag__.callee(_ag__.super_of(super, lambda: __class__, lambda: self).gain)(), lambda: 1)

        def fill(array):
            with _ag__.scope:
                _ag__.items(array)[0] = n
                return 1

        def framed(k):
            try:
                with _ag__.handling_in_frame():
                    return _ag__.callee(len)(_ag__.callee(locals)())
            except _ag__.refusals():
                raise
            except KeyError:
                return k

        def doubled():
            for value in _ag__.iterable(values):
                yield _ag__.result(_ag__.operand(value) * 2)

        def if_body():
            assert False, f'{_ag__.shown(n)} is negative'
        _ag__.if_stmt(_ag__.all_of(__debug__, lambda: _ag__.not_(_ag__.compare(n, '>=', 0))), if_body, None)
        label = f'{_ag__.text(_ag__.callee(len)(values))} values'
        total, weight, outputs, out = (0, 1, [], _ag__.result(+_ag__.operand(values)))

        def loop_body(item):
            nonlocal value
            value = item
            _ag__.callee(_ag__.appended_to(outputs).append)(_ag__.if_exp(_ag__.any_of(_ag__.compare(value, '>', 0), lambda: _ag__.compare(n, '==', 0)), lambda: value, lambda: _ag__.result(-_ag__.operand(value))))
        _ag__.for_stmt(values, loop_body, scratch=('value',))
        stacked = _ag__.result(_ag__.operand(_ag__.stacking(_ag__.attributes(xp).stack)(outputs)) + _ag__.callee(len)(_ag__.unstacked(outputs)))
        _ag__.callee(fill)(out)
        _ag__.updating(_ag__.items(out, widths=(lambda: 2,)))[_ag__.result(_ag__.operand(n) % 2):_ag__.result(_ag__.operand(n) % 2 + 2)] += 1
        break_ = False

        def loop_body(item):
            nonlocal break_, continue_, half, i, last, last_bound, total, weight
            i = item
            continue_ = False

            def if_body():
                nonlocal continue_
                continue_ = True

            def else_body():
                nonlocal break_, continue_, half, last, last_bound, total, weight
                weight = _ag__.update(weight, '*', 2)
                last = i
                last_bound = True

                def if_body():
                    nonlocal break_, continue_, total
                    total = _ag__.update(total, '+', half)
                    break_ = True
                    continue_ = True

                def else_body():
                    nonlocal total
                    total = _ag__.update(total, '+', _ag__.result(_ag__.operand(2) ** i))
                _ag__.if_stmt(_ag__.all_of(_ag__.chain_holds(('<', '<'), 0, i, lambda: 5), lambda: _ag__.compare(_ag__.assign(lambda: half, _ag__.result(_ag__.operand(total) / 2)), '>', 1)), if_body, else_body, dead=(('continue_',), ('continue_',)))
            _ag__.if_stmt(_ag__.not_(_ag__.result(_ag__.operand(i) % 2)), if_body, else_body, dead=(('continue_', 'half'), ('continue_', 'half')))
        _ag__.for_stmt(_ag__.callee(range)(n), loop_body, stop=lambda: break_, carried=('break_', 'last', 'last_bound', 'total', 'weight'), results=('last', 'last_bound', 'total', 'weight', 'break_'), scratch=('continue_', 'half', 'i'))

        def else_body():
            nonlocal total
            total = _ag__.update(total, '-', 1)
        _ag__.if_stmt(break_, None, else_body)

        def loop_test():
            return _ag__.truth(_ag__.compare(weight, '>', 1))

        def loop_body():
            nonlocal weight
            weight = _ag__.update(weight, '//', 2)
            _ag__.updating(_ag__.items(out))[1] += weight
        _ag__.while_stmt(loop_test, loop_body, carried=('weight',), results=('weight',), written=('out',))
        with _ag__.suppressing() as catching_1, _ag__.entering(catching_1, _ag__.callee(contextlib.nullcontext)()), catching_1:
            try:
                try:
                    catching = _ag__.handling(lambda: (KeyError,))
                    first, *_ = _ag__.iterable(values)
                    first_bound = True
                finally:
                    catching = None
            except _ag__.refusals():
                raise
            except KeyError:
                first = 0
                first_bound = True
        subject = (n, 1)

        def take_apart(whole):
            match whole:
                case [part, _]:
                    return [part]
            return None

        def take_apart_1(whole_1):
            match whole_1:
                case [part_1, part_2]:
                    return [part_1, part_2]
            return None

        def if_body():
            nonlocal total
            total = _ag__.or_(total, lambda: 5)

        def else_body():
            nonlocal captured, k, parts_1, total

            def if_body():
                nonlocal total
                total = _ag__.update(total, '+', _ag__.local(lambda: last, last_bound))
            _ag__.if_stmt(_ag__.all_of((parts_1 := _ag__.callee(take_apart_1)(subject)) is not None, lambda: _ag__.isinstance_(_ag__.items(parts_1)[0], int), lambda: [_ag__.assign(lambda: captured, _ag__.items(parts_1)[0])], lambda: _ag__.compare(_ag__.items(parts_1)[1], '==', 1), lambda: [_ag__.assign(lambda: k, captured)], lambda: _ag__.compare(k, '>', 2)), if_body, None)
        _ag__.if_stmt(_ag__.all_of((parts := _ag__.callee(take_apart)(subject)) is not None, lambda: _ag__.compare(_ag__.items(parts)[0], '==', 0)), if_body, else_body, dead=(('captured', 'k', 'parts_1'), ('captured', 'k', 'parts_1')))
        counts = {'seen': 0}
        cleanup = _ag__.cleanup(lambda: [counts])
        try:
            _ag__.updating(_ag__.items(counts))['seen'] += _ag__.result(-~_ag__.operand(_ag__.callee(len)(values)) + _ag__.callee(framed)(n))
        finally:
            with cleanup:
                _ag__.callee(counts.pop)('absent', None)
        positive = _ag__.reduce(sum, lambda items: (_ag__.when(keep, lambda: value) for value in items for keep in (_ag__.truth(_ag__.compare(value, '>', 0)),) if keep is not False), values)
        kept = [k for k in _ag__.iterable(_ag__.callee(range)(4)) if _ag__.static(_ag__.result(_ag__.operand(k) % 2))]
        return _ag__.result(_ag__.operand(total) + weight + _ag__.items(counts)['seen'] + _ag__.local(lambda: first, first_bound) + positive + _ag__.callee(xp.sum)(_ag__.result(_ag__.operand(stacked) + out)) + _ag__.callee(sum)(_ag__.callee(doubled)()) + _ag__.callee(_ag__.callee(Scaled)().gain)() + _ag__.callee(len)(_ag__.result(_ag__.operand(label) + _ag__.callee(str)(kept))))
everything = tf__everything
