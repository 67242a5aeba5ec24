import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

import autograph_lite as ag


def test_register_lookup_and_unregister(caplog):
    registry = ag.Registry("things")
    with caplog.at_level(logging.DEBUG, "autograph_lite"):
        assert registry.register(len) is len
    assert "len" in caplog.text
    registry.register(None, "nothing")
    assert registry.lookup(b"len") is len and registry.lookup("nothing") is None
    assert registry.list() == list(registry) == ["len", "nothing"]
    assert len(registry) == 2 and "len" in registry and 3 not in registry
    registry.unregister("len")
    for method in (registry.lookup, registry.unregister):
        with pytest.raises(LookupError, match="^things registry has no entry for: len$"):
            method("len")


def test_a_duplicate_names_the_first_registration():
    registry = ag.Registry("things")

    def first():
        registry.register(1, "x")

    first()
    with pytest.raises(KeyError, match=rf"first \(.*test_registry.py:{first.__code__.co_firstlineno + 1}\)"):
        registry.register(2, "x")
    assert registry.lookup("x") == 1


def test_one_of_many_threads_wins_a_name():
    registry = ag.Registry("things")
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(registry.register, i, f"name{i // 8}") for i in range(400)]
    assert sum(attempt.exception() is None for attempt in attempts) == len(registry) == 50
