"""The collectives, once for their blocking and their non-blocking form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from tutti import _buffers
from tutti._buffers import NOTHING, Side, in_blocks, length_of, view_of, whole
from tutti._errors import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import Buffer

Op = Literal["sum", "prod", "min", "max", "avg", "land", "lor", "lxor", "band", "bor", "bxor"]
Counts = Sequence[int] | None
Result = TypeVar("Result")

# These have the numbers of tutti.h.
_OPS = {"sum": 1, "prod": 2, "min": 3, "max": 4, "avg": 5, "land": 6, "lor": 7, "lxor": 8, "band": 9, "bor": 10,
        "bxor": 11}
(BARRIER, BCAST, ALLREDUCE, REDUCE, SCAN, EXSCAN, ALLGATHER, GATHER, SCATTER, ALLTOALL, REDUCE_SCATTER_BLOCK,
 ALLGATHERV, GATHERV, SCATTERV, ALLTOALLV, REDUCE_SCATTER, ALLTOALLW, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLGATHERV,
 NEIGHBOR_ALLTOALL, NEIGHBOR_ALLTOALLV, NEIGHBOR_ALLTOALLW) = range(22)


class Call(NamedTuple):
    kind: int
    given: Side
    wanted: Side
    root: int = 0
    op: int = 0
    scale: float | None = None


class Shape:
    """How many blocks a communicator's calls have."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank = rank
        self.size = size
        self.sources = 0
        self.destinations = 0


def _read_op(op: Op, scale: float | None) -> int:
    if op not in _OPS:
        raise ArgumentError(f"{op!r} is no op; those are {', '.join(_OPS)}")
    if scale is not None and op != "sum":
        raise ArgumentError("only a sum takes a scale")
    return _OPS[op]


def _input(data: Buffer | None) -> memoryview:
    return view_of(data, "input", False)


def _output(out: Buffer | None) -> memoryview:
    return view_of(out, "output", True)


class Collectives(ABC, Generic[Result]):
    """Buffers are C-contiguous objects with the buffer protocol, and counts and offsets are in their elements.

    A reduction without `out` works in place. With `scale`, this rank's input counts so many times in a sum.
    A rank's own block may be a view of its place among all blocks.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    @abstractmethod
    def _run(self, call: Call) -> Result: ...

    def barrier(self) -> Result:
        return self._run(Call(BARRIER, NOTHING, NOTHING))

    def bcast(self, buffer: Buffer, root: int = 0) -> Result:
        return self._run(Call(BCAST, NOTHING, whole(view_of(buffer, "buffer", root != self._shape.rank)), root))

    def _reduce(self, kind: int, data: Buffer, out: Buffer | None, op: Op, scale: float | None, root: int = 0) -> Result:
        view = _input(data)
        count = length_of(view)
        has_output = kind != REDUCE or root == self._shape.rank
        wanted = _buffers.result_for(view, data if out is None else out, count) if has_output else NOTHING
        return self._run(Call(kind, _buffers.operands(view, count), wanted, root, _read_op(op, scale), scale))

    def allreduce(self, data: Buffer, out: Buffer | None = None, *, op: Op = "sum",
                  scale: float | None = None) -> Result:
        return self._reduce(ALLREDUCE, data, out, op, scale)

    def reduce(self, data: Buffer, out: Buffer | None = None, *, root: int = 0, op: Op = "sum",
               scale: float | None = None) -> Result:
        return self._reduce(REDUCE, data, out, op, scale, root)

    def scan(self, data: Buffer, out: Buffer | None = None, *, op: Op = "sum", scale: float | None = None) -> Result:
        return self._reduce(SCAN, data, out, op, scale)

    def exscan(self, data: Buffer, out: Buffer | None = None, *, op: Op = "sum", scale: float | None = None) -> Result:
        """It leaves rank 0's output alone."""
        return self._reduce(EXSCAN, data, out, op, scale)

    def reduce_scatter(self, data: Buffer, out: Buffer, *, counts: Counts = None, op: Op = "sum",
                       scale: float | None = None) -> Result:
        view = _input(data)
        if counts is None:
            count = _buffers.even_share(view, self._shape.size)
            kind, given = REDUCE_SCATTER_BLOCK, _buffers.operands(view, count)
        else:
            kind, given = REDUCE_SCATTER, _buffers.uneven_operands(view, counts, self._shape.size)
            count = int(counts[self._shape.rank])
        wanted = _buffers.result_for(view, out, count)
        self._check_own_block(wanted, given, counts, None)
        return self._run(Call(kind, given, wanted, 0, _read_op(op, scale), scale))

    def _check_own_block(self, own: Side, every: Side, counts: Counts, offsets: Counts) -> None:
        """The library takes two equal addresses to mean that the rank's block is in its place already."""
        rank = self._shape.rank
        before = rank if counts is None else sum(counts[:rank]) if offsets is None else offsets[rank]
        if own.fields[0] == every.fields[0] and own.fields[1] > 0 and before > 0:
            raise ArgumentError("the input and the output overlap, but not in this rank's own block")

    def _gather(self, kind: int, data: Buffer, out: Buffer | None, root: int, counts: Counts,
                offsets: Counts) -> Result:
        given, wanted = whole(_input(data)), NOTHING
        if root == self._shape.rank:
            wanted = in_blocks(_output(out), self._shape.size, counts, offsets)
            self._check_own_block(given, wanted, counts, offsets)
        return self._run(Call(kind, given, wanted, root))

    def allgather(self, data: Buffer, out: Buffer) -> Result:
        return self._gather(ALLGATHER, data, out, self._shape.rank, None, None)

    def allgatherv(self, data: Buffer, out: Buffer, *, counts: Sequence[int], offsets: Counts = None) -> Result:
        return self._gather(ALLGATHERV, data, out, self._shape.rank, counts, offsets)

    def gather(self, data: Buffer, out: Buffer | None = None, *, root: int = 0) -> Result:
        return self._gather(GATHER, data, out, root, None, None)

    def gatherv(self, data: Buffer, out: Buffer | None = None, *, counts: Counts = None, offsets: Counts = None,
                root: int = 0) -> Result:
        """Only the root needs the output and its counts."""
        return self._gather(GATHERV, data, out, root, counts, offsets)

    def _scatter(self, kind: int, data: Buffer | None, out: Buffer, root: int, counts: Counts,
                 offsets: Counts) -> Result:
        given, wanted = NOTHING, whole(_output(out))
        if root == self._shape.rank:
            given = in_blocks(_input(data), self._shape.size, counts, offsets)
            self._check_own_block(wanted, given, counts, offsets)
        return self._run(Call(kind, given, wanted, root))

    def scatter(self, data: Buffer | None, out: Buffer, *, root: int = 0) -> Result:
        return self._scatter(SCATTER, data, out, root, None, None)

    def scatterv(self, data: Buffer | None, out: Buffer, *, counts: Counts = None, offsets: Counts = None,
                 root: int = 0) -> Result:
        """Only the root needs the input and its counts."""
        return self._scatter(SCATTERV, data, out, root, counts, offsets)

    def alltoall(self, data: Buffer, out: Buffer) -> Result:
        size = self._shape.size
        return self._run(Call(ALLTOALL, in_blocks(_input(data), size, None, None),
                              in_blocks(_output(out), size, None, None)))

    def alltoallv(self, data: Buffer, out: Buffer, *, counts: Counts, out_counts: Counts, offsets: Counts = None,
                  out_offsets: Counts = None) -> Result:
        size = self._shape.size
        return self._run(Call(ALLTOALLV, in_blocks(_input(data), size, counts, offsets),
                              in_blocks(_output(out), size, out_counts, out_offsets)))

    def alltoallw(self, data: Sequence[Buffer], out: Sequence[Buffer]) -> Result:
        """Each list has a buffer for each rank, of any size and type."""
        size = self._shape.size
        return self._run(Call(ALLTOALLW, _buffers.scattered(data, "input", size, False),
                              _buffers.scattered(out, "output", size, True)))

    def neighbor_allgather(self, data: Buffer, out: Buffer) -> Result:
        return self._run(Call(NEIGHBOR_ALLGATHER, whole(_input(data)),
                              in_blocks(_output(out), self._shape.sources, None, None)))

    def neighbor_allgatherv(self, data: Buffer, out: Buffer, *, counts: Counts, offsets: Counts = None) -> Result:
        return self._run(Call(NEIGHBOR_ALLGATHERV, whole(_input(data)),
                              in_blocks(_output(out), self._shape.sources, counts, offsets)))

    def neighbor_alltoall(self, data: Buffer, out: Buffer) -> Result:
        return self._run(Call(NEIGHBOR_ALLTOALL, in_blocks(_input(data), self._shape.destinations, None, None),
                              in_blocks(_output(out), self._shape.sources, None, None)))

    def neighbor_alltoallv(self, data: Buffer, out: Buffer, *, counts: Counts, out_counts: Counts,
                           offsets: Counts = None, out_offsets: Counts = None) -> Result:
        return self._run(Call(NEIGHBOR_ALLTOALLV, in_blocks(_input(data), self._shape.destinations, counts, offsets),
                              in_blocks(_output(out), self._shape.sources, out_counts, out_offsets)))

    def neighbor_alltoallw(self, data: Sequence[Buffer], out: Sequence[Buffer]) -> Result:
        return self._run(Call(NEIGHBOR_ALLTOALLW, _buffers.scattered(data, "input", self._shape.destinations, False),
                              _buffers.scattered(out, "output", self._shape.sources, True)))
