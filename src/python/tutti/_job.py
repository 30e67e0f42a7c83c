"""Starts a job, and sees that it ends, at the latest when the interpreter does."""

from __future__ import annotations

import atexit
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING

from tutti import _native
from tutti._communicator import Communicator
from tutti._errors import ArgumentError, Error, MismatchError

if TYPE_CHECKING:
    from typing_extensions import Self


class World(Communicator):
    """All the ranks of a job. A `with` block finalizes it, or drops it if an exception leaves the block."""

    def __init__(self, native: _native.Comm) -> None:
        super().__init__(native)
        self._job, _, _, self._address = native.describe()
        self._process = os.getpid()
        atexit.register(self._end_at_exit)

    def finalize(self) -> None:
        """Waits for all ranks, and ends the job."""
        self._end(False)

    def drop(self) -> None:
        """Ends the job on this rank at once. The others' calls that need this one fail."""
        self._end(True)

    def _end(self, must_drop: bool) -> None:
        atexit.unregister(self._end_at_exit)
        self._job.end(must_drop)

    def _drop_because_of(self, error: BaseException) -> None:
        with suppress(Error):
            self.abort(f"it raised {error!r}")
        self.drop()

    def _finalize_quietly(self) -> None:
        """A death or a timeout is news only to a rank that still needs the others. A mismatch is news to all."""
        try:
            self.finalize()
        except MismatchError as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=1)
        except Error:
            pass

    def _end_at_exit(self) -> None:
        """A rank that simply left would look dead to those that are still in their last call."""
        if os.getpid() != self._process:
            return
        uncaught = getattr(sys, "last_value", None)
        if uncaught is None or hasattr(sys, "ps1"):
            self._finalize_quietly()
        else:
            self._drop_because_of(uncaught)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finalize()
        else:
            self._drop_because_of(error)


def init(*, rank: int | None = None, size: int | None = None, address: str | None = None,
         allgather: Callable[[bytes], bytes] | None = None, settings: Mapping[str, object] | None = None,
         progress_thread: bool = False) -> World:
    """Joins the job that mpirun, srun or torchrun has started, or makes one of a single rank.

    With a `rank` and a `size`, the ranks meet at `address`, which is rank 0's "HOST:PORT". Or they meet through
    `allgather`, which gets this rank's bytes and returns those of all ranks in their order.
    `settings`, such as {"timeout": 30}, come before the TUTTI_* variables.
    """
    is_described = rank is not None or size is not None or address is not None or allgather is not None
    if is_described and (rank is None or size is None or size < 1):
        raise ArgumentError("a job that is described by arguments needs a rank, and a size of 1 or more")
    if address is not None and allgather is not None:
        raise ArgumentError("a job starts through an address or through an allgather, but not through both")
    entries = tuple(f"{name}={value}" for name, value in (settings or {}).items())
    return World(_native.start_job(rank or 0, size or 0, address, allgather, None, entries, progress_thread))
