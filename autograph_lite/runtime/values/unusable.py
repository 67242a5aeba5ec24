"""Stand-ins for values that are missing or unknown. Holding one is harmless, and any use is refused."""

from __future__ import annotations

from typing import Any, NoReturn

from autograph_lite.conversion.frames import refusal

NATIVE_USES = """
    abs add and array bool call contains divmod eq float floordiv format ge getitem gt index int invert iter le len
    lshift lt matmul mod mul ne neg next or pos pow radd rand rdivmod reversed rfloordiv rlshift rmatmul rmod rmul ror
    round rpow rrshift rshift rsub rtruediv rxor setitem sub truediv xor
""".split()


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"


UNBOUND: Any = _Unbound()  # What a variable, an attribute or an item holds while it has no value.


class Unusable:
    """Refuses every use, with the cause and the remedy that it was given."""

    __slots__ = ("_reason",)
    __array_ufunc__ = None

    def __init__(self, cause: str, remedy: str) -> None:
        self._reason = cause, remedy

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise refusal(*self._reason)

    def __getattr__(self, name: str) -> Any:
        self._refuse()

    def __repr__(self) -> str:
        return f"<StagingError: {self._reason[0]}. {self._reason[1]}>"


for _use in NATIVE_USES:
    setattr(Unusable, f"__{_use}__", lambda self, *arguments, **keywords: self._refuse())


class Invalidated(Unusable):
    """Takes the place of an array or an iterator that may, or may not, have been changed through another name."""

    __slots__ = ()
