"""Which code is the user's, and so is converted when converted code calls it."""

from __future__ import annotations

import functools
import os
import sys
from types import FunctionType

_STANDARD_LIBRARY = os.path.realpath(os.path.dirname(os.__file__)) + os.sep
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@functools.lru_cache(maxsize=4096)
def is_user_code(module_name: str | None, filename: str | None, include: tuple[str, ...]) -> bool:
    """False for the standard library, installed packages and this package, unless `include` names them."""
    name = module_name if isinstance(module_name, str) else ""
    if any(name == included or name.startswith(included + ".") for included in include):
        return True
    package = name.partition(".")[0]
    if package == "autograph_lite":
        return False
    if not filename or filename.startswith("<"):
        filename = getattr(sys.modules.get(name), "__file__", None)
    if not filename:
        return package not in sys.stdlib_module_names
    # Both spellings count: some installers link to the files in a store of their own.
    return not any(map(_is_library_path, (filename, os.path.realpath(filename))))


def is_user_function(function: FunctionType, include: tuple[str, ...]) -> bool:
    """`is_user_code` for the module whose text holds `function`, which ``functools.wraps`` does not disguise."""
    return is_user_code(function.__globals__.get("__name__"), function.__code__.co_filename, include)


def _is_library_path(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or not _INSTALL_FOLDERS.isdisjoint(path.split(os.sep))
