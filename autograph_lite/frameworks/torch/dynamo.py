"""Directly under `torch.compile`, a converted function is compiled as the function that it was made from.

Importing this module arranges that. Dynamo guards what the native body reads, so nothing can go stale.
"""

from __future__ import annotations

from typing import Any

from autograph_lite.conversion.marks import RuntimeBase, runtime_of
from autograph_lite.errors import Location, StagingError, message
from autograph_lite.frameworks.torch import native, private

_NOT_COMPILED = """
    analysis conversion converters frameworks.active frameworks.torch.backend frameworks.torch.private runtime syntax
"""


def _replace_constant(constant: Any, attribute: str) -> Any:
    if not isinstance(constant, RuntimeBase):
        return None
    return native if attribute in native.__all__ else f"autograph_lite's `{attribute}` runs outside the graph."


def _explain(code: Any, line: int, error: Exception) -> Exception | None:
    if isinstance(error, StagingError) or runtime_of(code, {}) is None:
        return None
    cause = f"Dynamo cannot make one graph of this ({str(error).splitlines()[0]}), and nothing is staged under it"
    remedy = "Export without strict=True, and compile that: torch.compile(torch.export.export(model, inputs).module())."
    return private.dynamo_refusal(message(Location(code.co_filename, line), cause, remedy))


private.extend_dynamo(_replace_constant, _explain, [f"autograph_lite.{name}" for name in _NOT_COMPILED.split()])
