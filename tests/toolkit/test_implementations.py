import functools

import pytest

import autograph_lite as ag
from autograph_lite.runtime.implementations import Info

jax = pytest.importorskip("jax")
jnp = jax.numpy


# They differ so that a test can tell which has run.
def anywhere(x, scale=1):
    return x * scale + 1


def on_gpu(value, factor=100):
    return value * factor + 2


def on_cpu(v, by=100):
    if v > 5:
        return v * by + 3
    return v * by + 4


@pytest.fixture
def declared():
    ag.implements("shift")(anywhere)
    ag.implements("shift", "CUDA")(on_gpu)
    ag.implements("shift", device="Cpu")(on_cpu)


def test_queries(declared):
    registry = ag.implementations
    assert [registry.info(f) for f in (anywhere, on_gpu, len)] == [Info("shift", None), Info("shift", "gpu"), None]
    assert registry.equivalents(on_gpu) == [anywhere, on_cpu] and registry.equivalents(len) == []
    assert [registry.best(on_cpu, device) for device in ("GPU", "cuda", "cpu", "tpu")] == [
        on_gpu,
        on_gpu,
        on_cpu,
        anywhere,
    ]
    assert registry.best(len, "gpu") is len
    assert isinstance(registry, ag.Registry) and registry.lookup(f"{__name__}.on_gpu") is on_gpu


@pytest.mark.parametrize("recursive", [True, False])
def test_plain_values_are_on_the_cpu(recursive):
    call = ag.convert(lambda x: (anywhere(x), on_gpu(factor=2, value=x), on_cpu(x)), recursive=recursive)
    assert call(1) == (2, 4, 104)
    ag.implements("shift")(anywhere)
    ag.implements("shift", "gpu")(on_gpu)
    assert call(1) == (2, 3, 104)
    ag.implements("shift", "cpu")(on_cpu)
    assert call(1) == (5, 6, 104)  # The defaults are those of the function that was called.
    with ag.explain():  # The staged body.
        assert call(1) == (5, 6, 104)
    assert on_gpu(1) == 102


def test_traced_values_on_every_backend(declared, stage):
    graph = stage(ag.convert(lambda x: on_gpu(x, 2)), 1.0)
    assert [float(graph(1.0)), float(graph(6.0))] == [6, 15]


def test_jax_chooses_when_it_compiles():
    no_lowering = jax.extend.core.Primitive("only_on_gpu")
    no_lowering.def_abstract_eval(lambda x: x)
    jax.interpreters.mlir.register_lowering(
        no_lowering, jax.interpreters.mlir.lower_fun(jnp.tanh, multiple_results=False), platform="cuda"
    )
    wave = ag.implements("wave")(lambda x: jnp.sin(x))
    ag.implements("wave", "gpu")(lambda x: no_lowering.bind(x))
    ag.implements("wave", "tpu")(lambda x: jnp.cos(x))
    program = jax.jit(ag.convert(lambda x: wave(x) if x > 0 else x))
    for platform, operation in {"cpu": "sine", "cuda": "tanh", "tpu": "cosine"}.items():
        text = program.trace(1.0).lower(lowering_platforms=(platform,)).as_text()
        assert [name for name in ("sine", "tanh", "cosine") if f"stablehlo.{name}" in text] == [operation]
    assert program(1.0) == jnp.sin(1.0)


def test_jax_transformations(declared):
    program = ag.convert(lambda x: on_gpu(x, 2))
    assert program(jnp.float32(1)) == 6
    assert jax.grad(program)(1.0) == jax.jit(jax.grad(program))(1.0) == 2
    for batched in jax.vmap(program), jax.jit(jax.vmap(program)):
        assert batched(jnp.array([1.0, 6.0])).tolist() == [6, 15]
    assert ag.convert(lambda x: jax.jit(on_gpu)(x))(1.0) == 104


def test_only_the_chosen_one_has_effects():
    calls = {"first": 0, "cpu": 0}

    @ag.implements("count")
    def first(x):
        calls["first"] += 1
        assert x < 0

    @ag.implements("count", "cpu")
    def second(x):
        counter.calls += 1

    class counter:
        calls = 0

    @ag.convert
    def call_first(x):
        if x > 0:
            first(x)

    def program(x):
        calls["first"] = counter.calls = 0
        call_first(x)
        return calls["first"], counter.calls

    graph = jax.jit(program)
    assert [graph(1.0), graph(-1.0)] == [(0, 1), (0, 0)]


def test_one_may_fall_back_on_another():
    @ag.implements("total")
    def general(items):
        return sum(items)

    @ag.implements("total", "cpu")
    def special(items):
        return -items[0] if len(items) == 1 else general(items)

    program = ag.convert(lambda items: general(items))
    assert (program([1]), program([1, 2])) == (-1, 3)


def test_methods_wrappers_and_converted_functions():
    class Layer:
        @ag.implements("apply")
        def slow(self, x):
            return "slow"

        @ag.implements("apply", "cpu")
        def fast(self, x):
            return "fast"

    @ag.convert
    @ag.implements("double")
    def converted(x):
        return 0

    @ag.implements("double", "cpu")
    @jax.jit
    def jitted(x):
        return x * 2

    @ag.implements("double", "gpu")
    @jax.jit
    def other(x):
        return x * 3

    program = ag.convert(lambda: (Layer().slow(1), converted(2), other(3), functools.partial(converted, 4)()))
    assert program() == ("fast", 4, 6, 8)


def test_keyword_only_parameters_of_the_same_names_pass_by_name():
    first = ag.implements("keywords")(lambda a, *rest, b=1, c=2, **more: None)
    ag.implements("keywords", "cpu")(lambda x, *others, c=0, b=0, **extra: (x, others, b, c, extra))
    assert ag.convert(lambda: first(1, 2, c=5, d=6))() == (1, (2,), 1, 5, {"d": 6})


def test_the_other_keyword_only_parameters_pass_by_position():
    first = ag.implements("keywords")(lambda a, *, low, scale, high: None)
    ag.implements("keywords", "cpu")(lambda scale_, *, scale, least, most: (scale_, least, scale, most))
    assert ag.convert(lambda: first(0, high=3, scale=2, low=1))() == (0, 1, 2, 3)


def test_annotations_of_keyword_only_parameters_are_compared_by_name():
    def first(*, count: int, name: str): ...
    def reordered(*, name: str, count: int): ...
    def swapped(*, name: int, count: str): ...

    ag.implements("keywords")(first)
    ag.implements("keywords", "cpu")(reordered)
    with pytest.raises(ValueError, match="an annotation"):
        ag.implements("keywords", "gpu")(swapped)


def annotated(x: int, y) -> float: ...
def as_text(a: "int", b: "Unknown") -> "float": ...  # noqa: F821
def other_parameter(x: str, y): ...
def other_result(x, y) -> int: ...


@pytest.mark.parametrize(
    ("function", "what"),
    [
        (lambda x: x, "number of parameters"),
        (lambda x, *, y: x, "kind of a parameter"),
        (other_parameter, "an annotation"),
        (other_result, "an annotation"),
    ],
)
def test_signatures_must_agree(function, what):
    ag.implements("typed")(annotated)
    ag.implements("typed")(as_text)
    with pytest.raises(ValueError, match=what):
        ag.implements("typed", "gpu")(function)
    assert ag.implementations.info(function) is None


def test_bad_declarations(declared):
    for error, declare in [
        (ValueError, lambda: ag.implements(None, "gpu")),
        (ValueError, lambda: ag.implements("", device="gpu")),
        (ValueError, lambda: ag.implements("shift", "abacus")),
        (ValueError, lambda: ag.implements("another")(on_gpu)),
        (ValueError, lambda: ag.implements("shift", "gpu")(lambda x, y: x)),
        (TypeError, lambda: ag.implements(on_gpu)),
        (TypeError, lambda: ag.implements("size")(len)),
        (TypeError, lambda: ag.implementations.register(on_gpu)),
    ]:
        with pytest.raises(error):
            declare()


def test_a_new_definition_replaces_the_old():
    for number in 1, 2:

        @ag.implements("cell")
        def first(x):
            return 0

        @ag.implements("cell", "cpu")
        def second(x):
            return number

        assert ag.implementations.equivalents(first) == [second]
        assert ag.convert(lambda: first(0))() == number

    @ag.implements("cell")
    def first(x, y):
        return 0

    with pytest.raises(ag.StagingError, match="define the others again"):
        ag.convert(lambda: first(0, 0))()


@pytest.mark.parametrize("program", [lambda x: anywhere(x), lambda x: anywhere(x * 1) if x > 0 else x])
def test_tensorflow_follows_the_device_scope(declared, program):
    tf = pytest.importorskip("tensorflow")
    converted = ag.convert(program)

    @tf.function(autograph=False)
    def scoped(x, device):
        with tf.device(device):  # Without a GPU, soft placement runs the graph on the CPU.
            return converted(x)

    one = tf.constant(1.0)
    assert [float(scoped(one, "/GPU:0")), float(scoped(one, "/CPU:0"))] == [3, 5]
    with tf.device("/CPU:0"):
        assert float(converted(one)) == float(tf.function(converted, autograph=False)(one)) == 5


def test_torch_follows_the_tensors(declared):
    torch = pytest.importorskip("torch")
    from torch._subclasses import FakeTensorMode

    assert float(ag.convert(lambda x: anywhere(x))(torch.tensor(1.0))) == 5
    name = ag.implements("name")(lambda x, y: "anywhere")
    ag.implements("name", "gpu")(lambda x, y: "gpu")
    program = ag.convert(lambda x, y: name(x, y))
    with FakeTensorMode():
        here, there = torch.ones(()), torch.empty(2, device="cuda")
        assert [program(here, here), program(here, there), program(1, {"held": there})] == ["anywhere", "gpu", "gpu"]


def test_emitted_source_chooses_among_undecorated_implementations(import_text):
    module = import_text("""
        import autograph_lite as ag
        def anywhere(): return "anywhere"
        def on_cpu(): return "cpu"
        def main(): return anywhere()
        ag.implements("where")(anywhere), ag.implements("where", "cpu")(on_cpu)
    """)
    namespace = dict(vars(module))
    exec(ag.to_code(module.main), namespace)
    assert namespace["tf__main"]() == "cpu"
