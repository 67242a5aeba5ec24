"""A change in place reaches every alias and view on just the paths that make it, or is refused."""

import numpy as np
import pytest
from torch_oracle import check, export, torch

import autograph_lite as ag

UP, DOWN = [1.0, 2.0, 3.0], [-1.0, 2.0, 3.0]


def test_aliases_and_views_see_a_write_in_a_branch():
    def f(x):
        y = x * 2
        alias, tail = y, y[1:]
        if x[0] > 0:
            y += 1
            tail.mul_(y[0])
        else:
            y[2] = 7
        return alias, tail

    check(f, [UP], [DOWN])


def test_an_argument_is_changed_only_on_the_path_that_changes_it():
    def f(x):
        if x[0] > 0:
            x.clamp_(max=1.5)
        return x.sum()

    check(f, [UP], [DOWN])


def test_each_iteration_sees_the_last_one_through_another_name():
    def f(x, n):
        first, total = x[:1], x * 0
        for _ in range(n):
            x += 1
            total = total + first
        return total

    check(f, [UP, 3], [UP, 0])


def test_a_row_at_a_traced_position_is_a_view():
    def f(m, i):
        row = m[i]
        m[i, 0] = 5
        row[1] += row[0]
        m[:, i] = m[:, 0] + 1
        return row * 1

    check(f, [[UP, DOWN], 1], [[UP, DOWN], -2])
    with pytest.raises((IndexError, RuntimeError)):
        export(lambda m, i: m[i].add_(1), [UP, DOWN], 0).module()(torch.ones(2, 3), torch.tensor(2))


def test_rows_of_a_graph_loop_are_views():
    def f(m):
        for row in m:
            if row[0] < 0:
                row *= -1
        return m.sum()

    check(f, [[UP, DOWN] * 10])


def test_a_library_writes_through_out():
    def f(x):
        y = torch.zeros(3)
        if x[0] > 0:
            torch.add(x, 1, out=y)
        return y

    check(f, [UP], [DOWN])


def test_masks_and_traced_slices():
    def f(x, n):
        if n > 0:
            x[x > 1] += 10
            x[:n] = 0
        return x[x > 0].sum() + x[n:].sum()

    check(f, [UP, 1], [DOWN, 0], [UP, 2], decompose=False)


def test_a_literal_that_changes_is_not_taken_for_a_constant():
    def f(x, n):
        box = {"at": torch.tensor(0)}
        total = 0.0
        while box["at"] < n:
            total = total + x[box["at"]]
            box["at"].add_(1)
        return total, x[box["at"]]

    check(f, [UP, 2], [UP, 1])


def test_buffers_that_swap_on_each_iteration():
    def f(x, n):
        now, spare = x * 1, x * 0
        for _ in range(n):
            spare[:] = now.flip(0) + 1
            now, spare = spare, now
        return now

    check(f, [UP, 3], [UP, 0])


def test_a_numpy_array_that_a_loop_writes():
    def f(x, n):
        out = np.zeros(3, np.float32)
        for i in range(n):
            out[i] = x[i]
        return torch.as_tensor(out)

    check(f, [UP, 2], [UP, 0], decompose=False)


def either(x):
    a, b = x * 1, x * 2
    chosen = a if x[0] > 0 else b
    chosen += 1
    return a


def source_written_later(x):
    a = x * 1
    chosen = a if x[0] > 0 else x * 2
    a[0] = 9
    return chosen


def argument_on_one_path(x):
    if x[0] > 0:
        x = x * 2
    x += 1
    return x


def previous_iteration(x):
    previous = now = x * 1
    while now[0] < 9:
        now += 1
        x = x + previous
        previous = now if now[1] > 5 else now * 1
    return x


def appended_then_written(x):
    state, seen = x * 1, []
    for value in x.repeat(7):
        state += value
        seen.append(state)
    return torch.stack(seen)


def item_of_a_list(x):
    rows = [x * 1, x * 2]
    rows[int(x[0] > 0)][0] = 0
    return rows[0]


@pytest.mark.parametrize(
    "function",
    [either, source_written_later, argument_on_one_path, previous_iteration, appended_then_written, item_of_a_list],
)
def test_a_write_that_another_name_would_see_on_some_paths_is_refused(function):
    with pytest.raises(ag.StagingError, match=r"test_torch_in_place.py:\d+: This changes a tensor in place"):
        export(function, UP)


def test_such_a_write_is_fine_when_the_other_name_is_done_with():
    def f(x):
        h = x * 3
        if x[0] > 0:
            h = h * 2
        h += 1
        return h

    check(f, [UP], [DOWN])


def test_a_write_after_an_early_return_does_not_count_against_the_result():
    def f(x):
        out = x * 1
        if x[0] > 0:
            return out
        out[0] = 5
        return out * 2

    check(f, [UP], [DOWN])


def test_a_change_of_shape_in_place_is_refused():
    def f(x):
        if x[0] > 0:
            x.unsqueeze_(0)
        return x

    with pytest.raises(ag.StagingError, match="shape of an older tensor"):
        export(f, UP)


def test_op_by_op_everything_stays_in_place():
    @ag.convert
    def f(x):
        for row in x:
            if row[0] > 0:
                row += 1
        x.T[0, 1] = 9
        x.reshape(-1)[2] = 8
        return x

    x = torch.tensor([UP, DOWN])
    assert f(x) is x
    assert x.tolist() == [[2, 3, 8], [9, 2, 3]]


def test_a_loop_whose_only_state_is_a_tensor_that_its_test_reads_through_a_view():
    def f(x):
        tail = x[1:]
        while tail.sum() < 9:
            x.add_(1)
        return tail

    check(f, [UP], [[0.0, 9.0, 9.0]])


def test_a_test_that_reads_an_alias_which_missed_a_write_is_refused():
    def f(x):
        x = x * 1
        y = x if x[0] > 0 else x * 2
        while y.sum() < 9:
            x.add_(1)
        return x

    with pytest.raises(ag.StagingError, match="changes a tensor in place"):
        export(f, UP)


def test_a_literal_that_a_branch_only_reads():
    def f(x):
        order = torch.tensor([2, 0, 1])
        if x[0] > 0:
            x = torch.cumsum(x[order], 0)
        return x

    check(f, [UP], [DOWN])
