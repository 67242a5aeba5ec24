import gast
import pytest

import autograph_lite as ag
from autograph_lite import authoring
from autograph_lite.conversion.pass_registry import BUILTIN_NAMES, name_of, schedule


@pytest.fixture(autouse=True)
def forget_registrations():
    before = ag.passes.list()
    yield
    for name in set(ag.passes) - set(before):
        ag.passes.unregister(name)


def define_pass(amount):
    class Add(ag.Pass):
        name = "add"

        def transform(self, tree, context):
            for node in gast.walk(tree):
                if isinstance(node, gast.Constant) and node.value == 100:
                    node.value += self.config.get("amount", amount)
            return tree

    return Add


def placed(name, **placement):
    return type(name, (ag.Pass,), {"name": name, **placement})()


def hundred():
    return 100


def calls_hundred():
    return hundred()


def test_register_list_and_create():
    add = define_pass(1)
    assert ag.passes.register(add) is add
    ag.passes.register(lambda **config: add(amount=5), "add_five")
    assert ag.passes.list()[: len(BUILTIN_NAMES)] == list(BUILTIN_NAMES)
    assert ag.passes.list()[-2:] == ["add", "add_five"]
    assert ag.passes.create("add_five").name == "add_five" and ag.passes.create("unknown") is None
    assert ag.convert(hundred, passes=["add", "add_five"])() == 101
    assert ag.convert(hundred, passes=[ag.passes.create("add", amount=7)])() == 107


def test_callees_get_the_passes_too(import_text):
    ag.passes.register(define_pass(1))
    assert ag.convert(calls_hundred, passes=["add"])() == 101
    emitted = import_text(ag.convert_source("def call(f):\n    return f()", passes=["add"]))
    assert emitted.call(hundred) == 101


def test_a_cell_run_twice_replaces_its_pass_and_any_other_duplicate_is_an_error():
    for amount in (1, 2):
        ag.passes.register(define_pass(amount))
        assert ag.convert(calls_hundred, passes=["add"])() == 100 + amount
    with pytest.raises(KeyError, match="twice"):
        ag.passes.register(type(placed("add")))


def test_placement_by_name():
    extras = [
        placed("d", after="b"),
        placed("b", after="jumps"),
        placed("c", after="jumps"),
        placed("a", before="jumps"),
        placed("first"),
    ]
    names = [name_of(step) for step in schedule(extras)]
    assert names[0] == "first"
    assert names[names.index("a") :][:5] == ["a", "jumps", "b", "c", "d"]


@pytest.mark.parametrize(
    ("extra", "complaint"),
    [
        ("unknown", "no pass named 'unknown'"),
        ("jumps", "built in"),
        (placed("lost", after="nowhere"), "'lost' is placed next to 'nowhere'"),
        (placed("torn", before="jumps", after="jumps"), "both"),
    ],
)
def test_a_pass_that_cannot_be_placed(extra, complaint):
    with pytest.raises(ag.ConversionError, match=complaint):
        ag.convert(hundred, passes=[extra])


@pytest.mark.parametrize("after", ["jumps", BUILTIN_NAMES[-1]])
def test_a_late_pass_applies_on_plain_values(after):
    late = define_pass(1)()
    late.after = after
    assert ag.convert(hundred, passes=[late])() == 101


def test_feedback_gets_the_final_tree():
    class Watch(ag.Pass):
        def transform(self, tree, context):
            return tree

        def feedback(self, tree, context, seconds):
            self.seen = gast.dump(tree), context.filename, seconds

    watch = Watch()
    ag.convert(hundred, passes=[watch, define_pass(1)()])
    dump, filename, seconds = watch.seen
    assert "101" in dump and filename == __file__ and isinstance(seconds, float)


def with_body(tree, body):
    tree.body[0].body = body
    return tree


@pytest.mark.parametrize(
    ("transform", "complaint"),
    [
        (lambda tree: 1 / 0, "raised ZeroDivisionError"),
        (lambda tree: None, "broken tree.*NoneType"),
        (lambda tree: with_body(tree, []), "broken tree.*empty body"),
        (lambda tree: with_body(tree, ["pass"]), "broken tree"),
        (lambda tree: with_body(tree, [gast.Break()]), "broken tree.*outside loop"),
        (lambda tree: gast.Module([*tree.body, gast.Pass()], []), "broken tree.*inside the function"),
    ],
)
def test_a_faulty_pass_is_named(transform, complaint):
    faulty = placed("faulty", transform=lambda self, tree, context: transform(tree))
    with pytest.raises(ag.ConversionError, match=rf"test_passes.py:\d+: The pass 'faulty' .*{complaint}"):
        ag.convert(hundred, passes=[faulty])


def test_templates_scopes_and_the_namer():
    class ReturnLocals(ag.Pass):
        def transform(self, tree, context):
            function = tree.body[0]
            names = gast.Constant(" ".join(sorted(authoring.Scope(function).locals)), None)
            fresh = context.namer.new_symbol("total", ())
            function.body += authoring.statements("x = names\nreturn x, total", function, x=fresh, names=names)
            return tree

    def f(n):
        total = sum(i for i in range(n))  # noqa: F841

    assert ag.convert(f, passes=[ReturnLocals()])(4) == ("n total", 6)


def install_plugin(folder, target):
    (folder / "plugin-1.dist-info").mkdir()
    (folder / "plugin-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    (folder / "plugin-1.dist-info/entry_points.txt").write_text(f"[autograph_lite.passes]\nempty = {target}\n")
    (folder / "plugin.py").write_text(
        "import autograph_lite as ag\n"
        "@ag.passes.register\n"
        "class Empty(ag.Pass):\n"
        "    'Drop the last statement.'\n"
        "    name = 'empty'\n"
        "    def transform(self, tree, context):\n"
        "        tree.body.pop()\n"
        "        return tree\n"
    )


def test_an_entry_point_adds_a_pass(run_python, tmp_path):
    install_plugin(tmp_path, "plugin:Empty")
    assert "(with --pass) Drop the last statement." in run_python("-m", "autograph_lite", "passes").stdout
    output = run_python("-m", "autograph_lite", "convert", "-", "--pass", "empty", input="kept\ndropped").stdout
    assert "kept" in output and "dropped" not in output


def test_a_broken_entry_point_is_named(run_python, tmp_path):
    install_plugin(tmp_path, "plugin:Missing")
    result = run_python("-m", "autograph_lite", "passes", check=False)
    assert result.returncode == 1 and result.stderr.startswith("The plug-in 'empty = plugin:Missing'")


def test_the_example(run_python, pytestconfig):
    output = run_python(pytestconfig.rootpath / "examples/custom_pass.py").stdout
    assert output == "0.25\nshare became NaN on line 31\n"
