"""Each entry of the table of NumPy's functions, against NumPy itself: values, dtypes, and what is a view."""

import re
from pathlib import Path

import pytest
from numpy_entries import ENTRIES, compare

import autograph_lite as ag
from autograph_lite.runtime.library.numpy import table


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_an_entry_gives_what_numpy_gives(import_text, entry):
    compare(import_text, entry, ag.jit, kind=type)


def test_the_manual_lists_the_table():
    page = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([\w.]+)` \| ([\w, ]+) \|$", page, re.MULTILINE))
    modules = dict.fromkeys(entry.module for entry in table.entries())
    wanted = {m: ", ".join(sorted(entry.name for entry in table.entries() if entry.module == m)) for m in modules}
    assert listed == wanted, "\n".join(f"| `{module}` | {names} |" for module, names in wanted.items())
