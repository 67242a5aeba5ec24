import pytest

import autograph_lite as ag


def f():
    pass


def g():
    pass


def test_function_names_avoid_globals_and_each_other():
    namer = ag.Namer({"tf__f": 1})
    assert namer.compiled_function_name("f", f) == "tf__f_1"
    assert namer.compiled_function_name("f", g) == "tf__f_2"
    assert namer.compiled_function_name("f", f) == "tf__f_1"
    assert namer.compiled_function_name("<lambda>") == "tf__lambda"
    assert namer.renamed_calls == {f: "tf__f_1", g: "tf__f_2"}
    assert namer.generated_names == {"tf__f_1", "tf__f_2", "tf__lambda"}


def test_name_map_is_followed_and_its_names_are_taken():
    name_map = {f: "tf__g"}
    namer = ag.Namer({}, name_map)
    assert namer.compiled_function_name("f", f) == "tf__g"
    assert namer.compiled_function_name("g", g) == "tf__g_1"
    assert name_map == {f: "tf__g"}


def test_a_member_keeps_its_name_and_other_owners_are_refused():
    namer = ag.Namer({"f": 1})
    assert namer.compiled_function_name("f", f, owner_type=dict) == "f"
    with pytest.raises(NotImplementedError):
        namer.compiled_function_name("g", g, owner_type=pytest)


def test_class_names():
    namer = ag.Namer({})
    assert [namer.compiled_class_name("C", cls) for cls in (int, str, int)] == ["TfC", "TfC_1", "TfC"]


def test_reserved_locals_hold_for_one_call_and_reserved_names_for_all():
    namer = ag.Namer({"x": 1})
    namer.reserve(["x_3"])
    assert namer.new_symbol("x", {"x_1"}) == "x_2"
    assert namer.new_symbol("x", ()) == "x_1"
    assert namer.new_symbol("x", ()) == "x_4"


def test_a_search_does_not_start_over():
    class Counting(dict):
        probes = 0

        def __contains__(self, name):
            self.probes += 1
            return False

    namespace = Counting()
    namer = ag.Namer(namespace)
    namer.reserve(f"x_{i}" for i in range(0, 2000, 2))
    assert len({namer.new_symbol("x", ()) for _ in range(1000)}) == 1000
    assert namespace.probes <= 2000
