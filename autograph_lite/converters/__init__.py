"""The built-in passes, one a file. Each leaves a tree that runs correctly as it stands."""

from autograph_lite.converters.access import Access
from autograph_lite.converters.asserts import Asserts
from autograph_lite.converters.attempts import Attempts
from autograph_lite.converters.base import Pass
from autograph_lite.converters.calls import Calls
from autograph_lite.converters.comprehensions import Comprehensions
from autograph_lite.converters.control_flow import ControlFlow
from autograph_lite.converters.deep_blocks import DeepBlocks
from autograph_lite.converters.formatting import Formatting
from autograph_lite.converters.frame_readers import FrameReaders
from autograph_lite.converters.handlers import Handlers
from autograph_lite.converters.jumps import Jumps
from autograph_lite.converters.logic import Logic
from autograph_lite.converters.long_chains import LongChains
from autograph_lite.converters.matches import Matches
from autograph_lite.converters.operators import Operators
from autograph_lite.converters.plain_path import PlainPath
from autograph_lite.converters.resumable import Resumables
from autograph_lite.converters.stacked_lists import StackedLists
from autograph_lite.converters.super_calls import SuperCalls
from autograph_lite.converters.unbound_names import UnboundNames

BUILTIN_PASSES: tuple[type[Pass], ...] = (
    FrameReaders,
    DeepBlocks,
    SuperCalls,
    Resumables,
    StackedLists,
    UnboundNames,
    Attempts,
    Formatting,
    Operators,
    Asserts,
    Matches,
    LongChains,
    Jumps,
    Handlers,
    ControlFlow,
    Comprehensions,
    Logic,
    Access,
    Calls,
    PlainPath,
)
