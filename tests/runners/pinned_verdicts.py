"""The verdict that each program must get on each backend, kept in its folder's `verdicts.toml`."""

from __future__ import annotations

import tomllib
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
FOLDERS = [TESTS / "programs", TESTS / "faults"]
# The tests run these on `jax` alone, and `make acceptance` on the other backends.
SLOW_FOLDERS = [TESTS / "dynamic", TESTS / "unedited"]
HEADER = """\
# A program that is not listed must be right. "refused" is an explained refusal, and "failed" is any other error.
# To update: tests/runners/run_programs.py --backend BACKEND --pin FOLDER
"""


def read(folder: Path) -> dict[str, dict[str, str]]:
    path = folder / "verdicts.toml"
    return tomllib.loads(path.read_text()) if path.exists() else {}


def pinned(path: Path, name: str, backend: str) -> str:
    return read(path.parent).get(backend, {}).get(f"{path.stem}.{name}", "right")


def pin(path: Path, name: str, backend: str, verdict: str) -> None:
    """A wrong result cannot be pinned: it is left out, so its test fails."""
    tables = read(path.parent)
    table = tables.setdefault(backend, {})
    table.pop(f"{path.stem}.{name}", None)
    if verdict in ("refused", "failed"):
        table[f"{path.stem}.{name}"] = verdict
    sections = [
        f"\n[{title}]\n" + "".join(f'"{program}" = "{value}"\n' for program, value in sorted(rows.items()))
        for title, rows in sorted(tables.items())
    ]
    (path.parent / "verdicts.toml").write_text(HEADER + "".join(sections))


def check(path: Path, name: str, backend: str, verdict: str, detail: str) -> None:
    expected = pinned(path, name, backend)
    if verdict == expected:
        return
    remedy = ""
    if verdict == "right" or (expected, verdict) == ("failed", "refused"):
        remedy = f"\nPin the gain: tests/runners/run_programs.py --backend {backend} --pin -k {name} {path}"
    raise AssertionError(f"{path.stem}.{name} on {backend} is pinned as {expected}, but is {verdict}. {detail}{remedy}")
