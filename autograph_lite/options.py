"""What a conversion is asked to do."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple


class Options(NamedTuple):
    """The user's options. Converted code hands them on to its callees."""

    recursive: bool = True
    include: tuple[str, ...] = ()
    passes: tuple[Any, ...] = ()
    checks: bool = True
    verbose: bool = False
    capacity: int = 1024
    numpy: bool = False


class Variant(enum.Enum):
    """Which bodies a converted function is given."""

    STAGED = "staged"  # Closures and operators: right on any value. Emitted source has only this.
    PLAIN = "plain"  # Native control flow, for a caller that knows that nothing is being traced.
    BOTH = "both"  # Chooses between the two on entry.
