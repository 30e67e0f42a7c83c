"""Collective communication on NumPy arrays and other buffers.

    with tutti.init() as world:
        world.allreduce(array)

PyTorch needs no import of it: `init_process_group("tutti")` finds the back end.
"""

from tutti import _native
from tutti._collectives import Op
from tutti._communicator import NOBODY, Communicator, NonBlocking
from tutti._errors import (
    AbortedError,
    ArgumentError,
    CancelledError,
    Error,
    LostError,
    MismatchError,
    PeerError,
    PendingError,
    ResourceError,
    StartError,
    TimedOutError,
)
from tutti._job import World, init
from tutti._requests import Receive, Received, Request, waitall, waitany

__version__ = _native.version()
__all__ = [
    "NOBODY", "AbortedError", "ArgumentError", "CancelledError", "Communicator", "Error", "LostError", "MismatchError",
    "NonBlocking", "Op", "PeerError", "PendingError", "Receive", "Received", "Request", "ResourceError", "StartError",
    "TimedOutError", "World", "init", "waitall", "waitany",
]
