"""The state that a staged region can reach, as it was before the region ran."""

from __future__ import annotations

import contextlib
import copy
import itertools
import operator
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, cast

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.policy import is_user_function
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.active import is_imported
from autograph_lite.gc_pause import gc_paused
from autograph_lite.runtime.context import Cure, advising, cure_for, state
from autograph_lite.runtime.heap import barrier, buffers, holders, merged_containers, threads, untrackable
from autograph_lite.runtime.heap.bulk import LARGE
from autograph_lite.runtime.heap.holders import Contents, Holder, Route, Slot, changed_keys, spell
from autograph_lite.runtime.heap.reachability import Heap, live_heap, replaced
from autograph_lite.runtime.values import libraries
from autograph_lite.runtime.values.aliases import any_is_view, view_of

_USE_AN_ARRAY = "Use one of the framework's arrays."
# The special methods that are converted when converted code causes them to be called, or that only describe an object.
_HARMLESS_METHODS = frozenset(
    """
    __bool__ __call__ __enter__ __eq__ __exit__ __getitem__ __hash__ __init__ __len__ __new__ __post_init__ __repr__
    __setitem__ __str__ __annotate_func__
    """.split()
)


class _Watching(threading.local):
    def __init__(self) -> None:
        self.snapshots: list[Snapshot] = []  # Those of the regions that are running, outermost first.


watching = _Watching()


class Snapshot(Heap):
    def __init__(self, roots: Iterable[Any]) -> None:
        self.roots = roots = list(roots)
        self.buffers = buffers.Buffers()
        self._states: list[object] = []  # Of the opaque objects.
        self._library_holders: dict[Holder, Contents] = {}
        self._problem: StagingError | None = None
        self._has_special_methods = False
        with gc_paused():
            ambient = [(each, name) for library in libraries.imported() for name, each in library.ambient()]
            super().__init__([*((root, "") for root in roots), *ambient])
            if state.merged:
                self._walk((partner, "a container") for partner in merged_containers.partners(self.is_old))
            self._record(0)
        self.started = self._imports_checked = barrier.now()
        self._threads = threads.OtherThreads(self)
        self._cells = {
            name: cell
            for root in roots
            if type(root) is FunctionType
            for name, cell in zip(root.__code__.co_freevars, root.__closure__ or (), strict=True)
        }

    def _record(self, first_array: int) -> None:
        """Note the state of what the last walk has added, apart from the holders."""
        # Any library may draw from a global generator. One that builds layers on first use draws their seeds there.
        is_for_seeds = self._has_lazy_layers and "random" not in self._names
        for name in ("numpy.random",) if is_for_seeds else ("numpy.random", "random"):
            if (generator := untrackable.global_generator(name)) is None:
                self.missing_modules.add(name)
            elif id(generator) not in self._visited:
                self._visited[id(generator)] = generator
                self._instance(generator, name)
        self._add_bases(first_array)
        self.buffers.add(self.arrays[first_array:])
        self._states += [kind.read(value) for value, _, kind in self.opaque[len(self._states) :]]
        while self._library_containers:
            value, route = self._library_containers.pop()
            if type(value) is SimpleNamespace:
                holder: Holder = holders.Attributes(vars(value), route, value)
            else:
                holder = (holders.Items if type(value) is list else holders.Entries)(value, route)
            if id(value) not in self.seen and len(holder.owner) < LARGE:
                self._library_holders[holder] = holder.read()

    def _add_bases(self, start: int) -> None:
        """Add the bases of the views among the arrays from this position on."""
        if not any_is_view(map(operator.itemgetter(0), self.arrays)):
            return
        for array, route in itertools.islice(self.arrays, start, None):  # The list grows: a base may be a view itself.
            if (view := view_of(array)) and id(view.base) not in self._visited:
                self._visited[id(view.base)] = view.base
                self.arrays.append((view.base, route))

    def _class(self, cls: type) -> None:
        super()._class(cls)
        if self._kinds.is_users_class(cls):
            self._has_special_methods |= any(
                name.startswith("__") and name not in _HARMLESS_METHODS and _is_handwritten(member)
                for name, member in vars(cls).items()
            )

    def _extend(self, roots: Iterable[tuple[Any, Route]]) -> None:
        """Add state that the running region has found by a way that the walk could not foresee."""
        first_array, large = len(self.arrays), len(self.buffers.large)
        self._walk(roots)
        self._record(first_array)
        if len(self.buffers.large) > large:
            self.buffers.checksum()

    def add_module(self, module: ModuleType) -> None:
        if id(module) not in self._visited:
            self._extend([(module, module.__name__)])

    def add_globals_of(self, frame: FrameType) -> None:
        if id(frame.f_code) not in self.codes:
            self._mention(frame.f_globals, frame.f_code)
            self._extend([])

    def add_new_imports(self) -> None:
        """Watch the modules that the region's code has just imported for the first time."""
        ran_unconverted, self._imports_checked = barrier.was_suspended(self._imports_checked), barrier.now()
        for name in [name for name in self.missing_modules if is_imported(name)]:
            self.missing_modules.discard(name)
            if ran_unconverted and self._kinds.is_users_module(name):
                cause = f"The module `{name}` is first imported under a traced condition, by code that is not converted"
                self._problem = advising(Cure.NONE, refusal(cause, "Import it before the branch or loop."))
            self._extend([(sys.modules[name], name)])

    def exchange(self, container: Any, stand_in: object, make: Callable[[Any], object]) -> None:
        """Act as if `stand_in` had always been in the place of `container`. `make` gives the stand-in for a copy."""
        past = copy.copy(container)
        for holder in [holder for holder in self.holders if holder.owner is container]:
            type(holder)(past, "").restore(self.holders.pop(holder))
        for position, (value, _, _) in enumerate(self.opaque):
            if value is container:
                past = set(cast("frozenset[object]", self._states.pop(position)))
                del self.opaque[position]
        for holder, (keys, values) in self.holders.items():
            self.holders[holder] = Contents(keys, [replaced(value, {id(container): stand_in}) for value in values])
        then = vars(make(past))
        self.holders[holders.Attributes(vars(stand_in), "a container", stand_in)] = Contents([*then], [*then.values()])
        self._visited[id(stand_in)] = stand_in

    def variable(self, name: str) -> Slot | None:
        """The variable of the root closures that has this name."""
        holder = self.variables.get(id(self._cells.get(name)))
        return Slot(holder, None) if holder else None

    def variables_named(self, names: Iterable[str]) -> list[Slot]:
        return list(filter(None, map(self.variable, names)))

    def is_old(self, value: Any) -> bool:
        """Whether `value` was created before the region."""
        return id(value) in self.seen

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The context in which a region runs, and in which its changes are then collected."""
        if self._has_special_methods:
            barrier.suspend()
        if self._threads.are_running or self._has_special_methods:  # They may have a right to write.
            self.buffers.checksum()
        else:
            self.buffers.freeze()
        watching.snapshots.append(self)
        try:
            yield
        finally:
            watching.snapshots.pop()
            self.buffers.thaw()

    def _refresh_bulks(self) -> None:
        for bulk in self._bulks:
            barrier.refresh(bulk)
        self._adopt_promoted()

    def owners(self) -> list[object]:
        """Roots for a walk that reaches whatever the old containers, instances and variables hold now."""
        self._refresh_bulks()
        return [holder if type(holder) is holders.Globals else holder.owner for holder in self.holders]

    def changes(self) -> dict[Holder, Contents]:
        """The holders that this thread has changed, with what they hold now."""
        if self.missing_modules and self in watching.snapshots:
            self.add_new_imports()
        self._refresh_bulks()
        self._adopt_library_holders()
        changed = {holder: now for holder, then in self.holders.items() if not (now := holder.read()).is_same(then)}
        self._accept_submodules(changed)
        if changed and self._threads.are_running:
            changed, problem = self._threads.own_changes(changed)
            self._problem = self._problem or problem
        for holder in changed:  # The runtime is about to roll it back, and later to put the merged values.
            barrier.promote(holder.subject)
        return changed

    def _accept_submodules(self, changed: dict[Holder, Contents]) -> None:
        """Importing a module binds it in its package. That happens once, whichever path leads to it."""
        for holder in [holder for holder in changed if type(holder) is holders.Globals]:
            then, now, package = self.holders[holder], changed[holder], holder.owner.get("__name__")
            modules = {key: sys.modules.get(f"{package}.{key}") for key in changed_keys(then, now)}
            imported = [key for key, module in modules.items() if module and module is holder.get(key)]
            self.holders[holder] = holders.with_keys_of(then, now, imported)
            if now.is_same(self.holders[holder]):
                del changed[holder]

    def _adopt_library_holders(self) -> None:
        """A container that a library has changed is its own cache, unless the user's code can reach it too."""
        changed = [holder for holder, then in self._library_holders.items() if not holder.read().is_same(then)]
        visible = live_heap().seen if changed else {}
        for holder in changed:
            then = self._library_holders.pop(holder)
            if id(holder.subject) in visible and id(holder.subject) not in self.seen:
                self.holders[holder] = then
                self._visited[id(holder.subject)] = holder.subject
                self._visited.update((id(value), value) for value in then.values if id(value) in visible)

    def _changed_opaque(self) -> list[int]:
        pairs = enumerate(zip(self.opaque, self._states, strict=True))
        return [position for position, ((value, _, kind), then) in pairs if kind.read(value) != then]

    def changed_buffers(self) -> list[Any]:
        """The NumPy arrays and the opaque objects that have changed."""
        changed = [self.opaque[position][0] for position in self._changed_opaque()]
        return changed + [array for array, *_ in (*self.buffers.changed_copies(), *self.buffers.changed_large())]

    def roll_back(self, changed: Iterable[Holder]) -> None:
        for holder in changed:
            holder.restore(self.holders[holder])

    def roll_back_buffers(self) -> tuple[list[tuple[Any, Any]], StagingError | None]:
        """Undo the changes in place. Returns the NumPy arrays' new contents, and a refusal of anything else."""
        written, problems = [], [self._problem]
        self.buffers.thaw()
        for array, route, then in self.buffers.changed_copies():
            if self._threads.may_have_changed(array):
                self.buffers.accept(array)
                problems.append(threads.raced(spell(route)))
                continue
            if array.dtype.kind in "SUVMmT" and not _is_custom_float(array):
                problems.append(_changed(array, route, f"NumPy array of {array.dtype}", _USE_AN_ARRAY, True))
            else:
                written.append((array, array.copy()))
            buffers.restore(array, then)
        for array, route in self.buffers.changed_large():
            problems.append(_changed(array, route, "large NumPy array", _USE_AN_ARRAY, False))
        for position in self._changed_opaque():
            value, route, kind = self.opaque[position]
            if self._threads.may_have_changed(value):
                self._states[position] = kind.read(value)
                if barrier.was_suspended(self.started) or not untrackable.is_random_generator(value):
                    problems.append(threads.raced(spell(route)))
                continue
            if kind.restore:
                kind.restore(value, self._states[position])
            problems.append(_changed(value, route, kind.what, kind.remedy, kind.restore is not None))
        self._problem = None
        found = list(filter(None, problems))
        if any(cure_for(problem) is Cure.NONE for problem in found):
            advising(Cure.NONE, found[0])
        return written, found[0] if found else None

    def refusal_of_frozen(self) -> tuple[str, str]:
        """The cause and the remedy, where the region has tried to write into an array that it made read-only."""
        names = "` or `".join(spell(route) for _, route in self.buffers.large)
        return _cause("large NumPy array", names), _USE_AN_ARRAY


def _is_handwritten(member: object) -> bool:
    """Whether this is a function in the user's source, and not one that `dataclass` or a library has made."""
    return type(member) is FunctionType and member.__code__.co_filename[:1] != "<" and is_user_function(member, ())


def _is_custom_float(array: Any) -> bool:
    """NumPy files the likes of `bfloat16` under the same kind as structures."""
    return array.dtype.kind == "V" and array.dtype.type is not sys.modules["numpy"].void and not array.dtype.names


def _cause(what: str, name: str) -> str:
    return f"The {what} `{name}` changes under a traced condition, and a graph cannot hold it"


def _changed(value: Any, route: Route, what: str, remedy: str, is_undone: bool) -> StagingError:
    error = refusal(_cause(what, spell(route)), remedy, state.blame.get(id(value)))
    return advising(Cure.UNROLL if is_undone else Cure.NONE, error)
