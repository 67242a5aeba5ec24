import os
import sys
from pathlib import Path

import pytest

import autograph_lite as ag
from autograph_lite.cli import main
from autograph_lite.conversion.pass_registry import BUILTIN_NAMES

TEXT = "def f(x):\n    if x:\n        return 'é'\n"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.py").write_text(TEXT, encoding="utf-8")
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_a_file_goes_to_standard_output_or_to_a_file(cli):
    assert cli("convert", "m.py") == (0, ag.convert_source(TEXT), "")
    assert cli("convert", "m.py", "-o", "out/n.py", "--keep-names", "--printer", "astunparse") == (0, "", "")
    assert Path("out/n.py").read_text("utf-8") == ag.convert_source(TEXT, rename=False, printer="astunparse")
    assert cli("convert", "m.py", "-o", "out")[0] == 0 and sorted(os.listdir("out")) == ["m.py", "n.py"]


def test_standard_input_in_any_locale(run_python, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert run_python("-m", "autograph_lite", "convert", "-", input=TEXT).stdout == ag.convert_source(TEXT)


def test_a_coding_line(cli):
    Path("m.py").write_bytes(("# coding: latin-1\r\n" + TEXT).encode("latin-1"))
    assert cli("convert", "m.py") == (0, ag.convert_source(TEXT), "")


def test_diff(cli):
    output = cli("convert", "m.py", "--diff")[1]
    assert output.startswith("--- m.py\n+++ m.py (converted)\n") and "\n-    if x:\n" in output


def test_after_stops_early(cli):
    assert "if x:" in cli("convert", "m.py", "--after", BUILTIN_NAMES[0])[1]
    assert "if x:" not in cli("convert", "m.py", "--after", "control_flow")[1]
    status, _, error = cli("convert", "m.py", "--after", "nothing")
    assert status == 1 and "control_flow" in error


def test_tree(cli):
    assert "If(" in cli("tree", "m.py")[1] and "If(" not in cli("tree", "m.py", "--after", "control_flow")[1]


def test_passes(cli):
    rows = [line.split(maxsplit=1) for line in cli("passes")[1].splitlines()]
    assert tuple(name for name, _summary in rows) == BUILTIN_NAMES


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (b"x = 1\ndef f(:\n", "bad.py:2: Syntax error"),
        (b"x = 1\n\ny = '\xe9'\n", "bad.py:3: Python cannot decode"),
        (b"# coding: nothing\n", "bad.py:1: Python cannot decode"),
        (b"x = 1\0", "bad.py:1: " + ("Syntax error" if sys.version_info < (3, 14) else "Python cannot decode")),
        (b"x = 1" + b"+1" * 5000, "bad.py:1: This code nests deeper"),
        (None, "bad.py: No such file"),
    ],
    ids=["syntax", "bytes", "coding", "null", "deep", "missing"],
)
def test_bad_input_gives_one_line_and_leaves_the_output_alone(cli, content, start):
    if content:
        Path("bad.py").write_bytes(content)
    Path("out.py").write_text("earlier")
    status, output, error = cli("convert", "bad.py", "-o", "out.py")
    assert (status, output, error.count("\n")) == (1, "", 1) and error.startswith(start)
    assert Path("out.py").read_text() == "earlier"


def test_a_failed_write_leaves_no_file(cli, monkeypatch):
    def full_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    assert cli("convert", "m.py", "-o", "out.py") == (1, "", "out.py: No space left on device\n")
    assert os.listdir() == ["m.py"]


@pytest.mark.parametrize(("path", "output"), [("m.py", "m.py"), ("m.py", "link.py"), ("m.py", "."), (".", ".")])
def test_the_input_is_never_overwritten(cli, path, output):
    Path("link.py").symlink_to("m.py")
    status, _, error = cli("convert", path, "-o", output)
    assert status == 1 and "overwrite the input" in error and Path("m.py").read_text("utf-8") == TEXT


def test_a_folder_goes_on_past_a_bad_file(cli):
    Path("sub").mkdir()
    Path("sub/bad.py").write_text("def (")
    Path("sub/data.txt").write_text("data")
    Path("sub/good.py").write_text("x = 1")
    for _ in range(2):  # The second run must not take the first one's output for input.
        status, _, error = cli("convert", ".", "-o", "out")
        assert status == 1 and error.startswith("sub/bad.py:1: ") and error.count("\n") == 1
        assert sorted(map(str, Path("out").rglob("*.*"))) == ["out/m.py", "out/sub/data.txt", "out/sub/good.py"]


def test_a_folder_needs_an_output(cli):
    assert "-o OUT or --diff" in cli("convert", ".")[2]
    assert cli("convert", ".", "--diff")[1].startswith("--- m.py")


def test_progress_shows_on_a_terminal_only(cli, monkeypatch):
    assert cli("convert", ".", "-o", "out")[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "1/1 m.py" in cli("convert", ".", "-o", "out")[2]


def test_an_output_folder_inside_the_input_must_not_hold_source(cli):
    Path("sub").mkdir()
    Path("sub/m.py").write_text("mine = 1")
    status, _, error = cli("convert", ".", "-o", "sub")
    assert status == 1 and "overwrite the input" in error and Path("sub/m.py").read_text() == "mine = 1"


def test_a_trailing_slash_names_a_folder(cli):
    assert cli("convert", "m.py", "-o", "out/")[0] == 0 and os.listdir("out") == ["m.py"]


@pytest.mark.parametrize("command", ["tree", "tree --after jumps", "convert", "convert --printer astunparse"])
def test_a_huge_literal(cli, command):
    huge = "0x" + "f" * 6000
    Path("m.py").write_text(f"def f(x={huge}):\n    return x - {huge}.real if x else 0\n")
    status, output, errors = cli(*command.split(), "m.py")
    assert (status, errors) == (0, "") and output.count(huge) == 2
    Path("m.py").write_text(f"\nx = {'9' * 6000}\n")
    status, output, errors = cli(*command.split(), "m.py")
    assert (
        (status, output, errors.count("\n")) == (1, "", 1) and errors.startswith("m.py:2: ") and "6000 digits" in errors
    )
