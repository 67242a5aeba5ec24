"""What converted code remembers about its callees never changes what a call does."""

import weakref

import pytest

import autograph_lite as ag

MODULE = """
import sys

class Box:
    def __init__(self):
        self.code = sys._getframe().f_code

    def method(self, a=1, *, b=2):
        return a, b

def own_code():
    return sys._getframe().f_code

def call(function):
    return function()
"""


@pytest.fixture
def module(import_text):
    return import_text(MODULE)


def test_new_defaults_and_code_are_seen(module, run_converted):
    box = module.Box()
    assert run_converted(module.call, box.method) == (1, 2)
    module.Box.method.__defaults__ = (3,)
    assert run_converted(module.call, box.method) == (3, 2)
    module.Box.method.__kwdefaults__ = {"b": 4}
    assert run_converted(module.call, box.method) == (3, 4)
    module.Box.method.__code__ = (lambda self, a, *, b: a + b).__code__
    assert run_converted(module.call, box.method) == 7


def test_a_new_initialiser_is_seen(module, run_converted):
    assert run_converted(module.call, module.Box).code is not module.Box.__init__.__code__
    module.Box.__init__ = lambda self: setattr(self, "code", "new")
    assert run_converted(module.call, module.Box).code == "new"
    del module.Box.__init__
    assert vars(run_converted(module.call, module.Box)) == {}


def test_a_callee_can_be_exempted_after_its_first_call(module, run_converted):
    assert run_converted(module.call, module.own_code) is not module.own_code.__code__
    ag.do_not_convert(module.own_code)
    assert run_converted(module.call, module.own_code) is module.own_code.__code__


def test_a_closure_that_was_called_dies_with_its_last_reference(module):
    def closure_over(value):
        return lambda: value

    box = module.Box()
    reference, closure = weakref.ref(box), closure_over(box)
    assert ag.convert(module.call)(closure) is box
    del box, closure
    assert reference() is None


def test_a_helper_that_escapes_is_staged():
    jax = pytest.importorskip("jax")

    @ag.convert
    def f(x):
        def size(value):
            return value if value > 0 else -value

        def twice(value):
            return 2 * size(value)

        return size(x) + jax.jit(twice)(x)

    assert f(-3) == 9
