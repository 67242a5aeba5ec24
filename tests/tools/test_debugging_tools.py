import inspect
import json
import pickle
import traceback

import pytest

import autograph_lite as ag

SCRIPT = """\
import autograph_lite as ag

@ag.convert
def f(x):
    for i in range(3):
        if i > x:
            y = x + 1
            return y
    z = 1 / 0
    return z

print("result", f(0))
"""


@ag.convert
def halve(x):
    if x % 2:
        raise ValueError(x)
    return x // 2


class Scale:
    def __call__(self, x):
        return 2 * x if x > 0 else x


@pytest.fixture
def script(tmp_path, monkeypatch):
    # Variables in pdb and exact coverage are promised for the native body, which plain values run by default.
    monkeypatch.delenv("AUTOGRAPH_LITE_PLAIN_PATH", raising=False)
    (tmp_path / "script.py").write_text(SCRIPT)


def test_a_traceback_ends_at_the_users_line_with_the_users_exception():
    error = KeyError("mine")

    @ag.convert
    def f(x):
        while x:
            if x == 1:
                raise error
            x -= 1

    with pytest.raises(KeyError) as raised:
        f(3)
    last = traceback.extract_tb(raised.tb)[-1]
    assert raised.value is error and (last.filename, last.line) == (__file__, "raise error")


def test_inspect_finds_the_users_source():
    assert inspect.getsource(halve).startswith("@ag.convert\ndef halve(x):\n    if x % 2:")


def test_pdb_stops_at_the_users_line(run_python, script):
    output = run_python("-m", "pdb", "script.py", input="break 7\ncontinue\np 'seen', x, i\nquit\n").stdout
    assert "script.py(7)" in output and "-> y = x + 1" in output and "('seen', 0, 1)" in output


def test_coverage_counts_the_users_lines(run_python, tmp_path, script):
    pytest.importorskip("coverage")
    run_python("-m", "coverage", "run", "--include=script.py", "script.py")
    run_python("-m", "coverage", "json")
    assert json.loads((tmp_path / "coverage.json").read_text())["files"]["script.py"]["missing_lines"] == [9, 10]


def test_a_type_checker_sees_the_original_signature(run_python, tmp_path, monkeypatch, pytestconfig):
    pytest.importorskip("mypy")
    monkeypatch.setenv("MYPYPATH", str(pytestconfig.rootpath))
    (tmp_path / "typed.py").write_text(
        "import autograph_lite as ag\n"
        "@ag.convert\ndef f(x: int) -> str: return ''\n"
        "@ag.convert(checks=False)\ndef g(x: int) -> str: return ''\n"
        "reveal_type(f)\nreveal_type(g)\n"
    )
    output = run_python("-m", "mypy", "--follow-imports=silent", "--no-site-packages", "typed.py").stdout
    assert output.replace("builtins.", "").count('"def (x: int) -> str"') == 2


def test_pickle():
    assert pickle.loads(pickle.dumps(halve)) is halve
    assert pickle.loads(pickle.dumps(ag.convert(Scale())))(3) == 6


def test_cloudpickle_sends_a_closure_to_a_process_without_its_source(run_python, tmp_path):
    pytest.importorskip("cloudpickle")
    (tmp_path / "sender.py").write_text(
        "import cloudpickle, autograph_lite as ag\n"
        "def helper(x): return x + 1\n"
        "def make(n):\n"
        "    def f(x):\n"
        "        while x < n:\n"
        "            x = helper(x)\n"
        "        return x\n"
        "    return f\n"
        "sent = ag.convert(make(5)), ag.to_graph(make(7))\n"
        "sent[0](0)\n"
        "open('sent', 'wb').write(cloudpickle.dumps(sent))\n"
    )
    run_python("sender.py")
    (tmp_path / "sender.py").unlink()
    received = run_python("-c", "import pickle; print([f(0) for f in pickle.load(open('sent', 'rb'))])")
    assert received.stdout == "[5, 7]\n"
