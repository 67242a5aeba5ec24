"""Loops that are compiled as one kernel on the CPU."""

from staging_oracle import agrees


@agrees(1, 2)
def test_operand_that_xla_optimises_away(xp, key):
    """The loop is given the values too, and reads only the keys."""
    table, total = {1: 5}, 0
    table.setdefault(int(key), 4)
    for each in table:
        total = (7 * total + each) % 101
    return total
