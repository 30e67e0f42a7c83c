"""A communicator, with its messages and the communicators that come from it."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tutti import _native
from tutti._buffers import view_of
from tutti._collectives import Call, Collectives, Shape
from tutti._errors import ArgumentError, Error
from tutti._requests import Receive, Received, Request

if TYPE_CHECKING:
    from typing_extensions import Buffer

NOBODY = -2
"""As a peer or a neighbour, it makes the data go nowhere."""


def _submit(comm: _native.Comm, call: Call, buffers: object) -> _native.Request | None:
    return comm.collective(call.kind, call.root, call.op, call.scale, call.given.fields, call.wanted.fields, buffers)


class NonBlocking(Collectives[Request]):
    """A communicator's collectives in the form that only starts them."""

    def __init__(self, native: _native.Comm, shape: Shape) -> None:
        super().__init__(shape)
        self._native = native

    def _run(self, call: Call) -> Request:
        started = _submit(self._native, call, call)
        assert started is not None
        return Request(started)


class Communicator(Collectives[None]):
    """Its collectives block, and those of its attribute `start` return a Request. Both release the GIL."""

    def __init__(self, native: _native.Comm) -> None:
        _, rank, size, _ = native.describe()
        super().__init__(Shape(rank, size))
        self._native = native
        self.start = NonBlocking(native, self._shape)

    def __repr__(self) -> str:
        return f"<tutti.{type(self).__name__}: rank {self.rank} of {self.size}>"

    @property
    def rank(self) -> int:
        return self._shape.rank

    @property
    def size(self) -> int:
        return self._shape.size

    def _run(self, call: Call) -> None:
        _submit(self._native, call, None)

    def isend(self, data: Buffer, to: int, tag: int = 0) -> Request:
        return Request(self._native.message(True, view_of(data, "input", False), to, tag))

    def irecv(self, out: Buffer, source: int | None = None, tag: int = 0) -> Receive:
        """Without a source, it takes the first message from any rank. That may be shorter than the buffer."""
        return Receive(self._native.message(False, view_of(out, "output", True), source, tag))

    def send(self, data: Buffer, to: int, tag: int = 0) -> None:
        self.isend(data, to, tag).wait()

    def recv(self, out: Buffer, source: int | None = None, tag: int = 0) -> Received:
        request = self.irecv(out, source, tag)
        try:
            return request.result()
        except BaseException:
            # After Ctrl-C the receive is still posted, and would take a later one's message.
            with suppress(Error):
                request.cancel()
                request.wait()
            raise

    def split(self, colour: int | None, key: int = 0) -> Communicator | None:
        """Joins the ranks of one colour, ordered by key. A rank without a colour gets None."""
        part = self._native.split(NOBODY if colour is None else colour, key)
        return None if part is None else Communicator(part)

    def split_node(self) -> Communicator:
        return Communicator(self._native.split_node())

    def dup(self) -> Communicator:
        return Communicator(self._native.dup())

    def shrink(self) -> Communicator:
        """All living ranks call it after a LostError, and get a communicator of those that are left."""
        return Communicator(self._native.shrink())

    def free(self) -> None:
        """Releases it now, and not when the last reference to it goes."""
        self._native.free()

    def abort(self, reason: str) -> None:
        """Fails its calls on all ranks. Any thread may call it at any time."""
        self._native.abort(reason)

    def set_timeout(self, seconds: float | None) -> None:
        """Its calls on this rank then fail after standing still for so long."""
        self._native.set_timeout(seconds or 0)

    def set_graph(self, sources: Sequence[int], destinations: Sequence[int]) -> None:
        self._native.set_neighbors(False, array("i", sources).tobytes(), array("i", destinations).tobytes())
        self._shape.sources = len(sources)
        self._shape.destinations = len(destinations)

    def set_grid(self, sides: Sequence[int], periodic: Sequence[bool]) -> None:
        """Blocks 2d and 2d + 1 are for the neighbours below and above in dimension d."""
        if len(periodic) != len(sides):
            raise ArgumentError(f"the grid has {len(sides)} sides, but `periodic` has {len(periodic)} entries")
        self._native.set_neighbors(True, array("i", sides).tobytes(), array("i", map(bool, periodic)).tobytes())
        self._shape.sources = self._shape.destinations = 2 * len(sides)

    def transport_to(self, rank: int) -> str:
        return self._native.transport_to(rank)
