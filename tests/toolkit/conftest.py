import pytest

import autograph_lite as ag


@pytest.fixture(autouse=True)
def restore_registries():
    registries = ag.type_specs, ag.implementations, ag.backends
    before = [set(registry) for registry in registries]
    yield
    for registry, names in zip(registries, before):
        for name in set(registry) - names:
            registry.unregister(name)


def _jax(function, *examples):
    jax = pytest.importorskip("jax")
    return jax.jit(function).lower(*examples).compile()


def _torch(function, *examples):
    torch = pytest.importorskip("torch")

    class Module(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    graph = torch.export.export(Module(), tuple(map(torch.tensor, examples))).module()
    return lambda *arguments: graph(*map(torch.tensor, arguments))


def _tensorflow(function, *examples):
    tf = pytest.importorskip("tensorflow")
    graph = tf.function(function, autograph=False).get_concrete_function(*map(tf.constant, examples))
    return lambda *arguments: graph(*map(tf.constant, arguments))


def _as_arrays(stage):
    np = pytest.importorskip("numpy")

    def arrays(values):
        exact = map(np.asarray, values)
        return [array.astype({"f": np.float32, "i": np.int32}.get(array.dtype.kind, array.dtype)) for array in exact]

    def staged(function, *examples):
        graph = stage(function, *arrays(examples))
        return lambda *arguments: graph(*arrays(arguments))

    return staged


STAGERS = {"jax": _jax, "torch": _torch, "tensorflow": _tensorflow}


@pytest.fixture(params=STAGERS)
def framework(request):
    return request.param


@pytest.fixture
def stage(framework):
    """``stage(function, *examples)`` traces once, and gives the graph as a function of plain values."""
    return _as_arrays(STAGERS[framework])
