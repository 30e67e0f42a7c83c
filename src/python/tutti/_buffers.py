"""Describes a program's buffers to the library, which reaches them where they lie.

The library sees only addresses, so every size is checked here.
"""

from __future__ import annotations

import re
import sys
from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tutti._errors import ArgumentError
from tutti._native import address_of

if TYPE_CHECKING:
    from typing_extensions import Buffer

# These are tutti.h's types, by a format's kind and its size in bytes.
_BYTES = 2
_KINDS = {**dict.fromkeys("bhilqn", "i"), **dict.fromkeys("BHILQN", "u"), **dict.fromkeys("efd", "f"),
          "Zf": "c", "Zd": "c", "?": "b"}
_TYPES = {("i", 1): 1, ("u", 1): 2, ("i", 2): 3, ("u", 2): 4, ("i", 4): 5, ("u", 4): 6, ("i", 8): 7, ("u", 8): 8,
          ("f", 2): 9, ("f", 4): 11, ("f", 8): 12, ("c", 8): 13, ("c", 16): 14, ("b", 1): 20}
_NATIVE_ORDERS = "@=<" if sys.byteorder == "little" else "@=>!"


class Side(NamedTuple):
    """A call's input or output."""

    fields: tuple[int, int, int, int, int]  # of a tutti_buffer: base, count, type, counts and offsets
    owners: object  # of the memory that those lead to


NOTHING = Side((0, 0, _BYTES, 0, 0), None)


def view_of(buffer: Buffer | None, role: str, is_written: bool) -> memoryview:
    if buffer is None:
        raise ArgumentError(f"the {role} is missing on this rank")
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise ArgumentError(f"the {role} is not C-contiguous; numpy.ascontiguousarray makes a copy that is")
    if is_written and view.readonly:
        raise ArgumentError(f"the {role} is read-only")
    # The names of a structure's fields stand between colons.
    if "O" in view.format and "O" in re.sub(":[^:]*:", "", view.format):
        raise ArgumentError(f"the {role} holds Python objects, which mean nothing to another process")
    return view


def type_of(view: memoryview) -> int:
    found = _TYPES.get((_KINDS.get(view.format.lstrip(_NATIVE_ORDERS), ""), view.itemsize))
    if found is None:
        raise ArgumentError(f"elements of the format {view.format!r} cannot be reduced")
    return found


def length_of(view: memoryview) -> int:
    return view.nbytes // max(view.itemsize, 1)


def _start_of(numbers: array[int]) -> int:
    return numbers.buffer_info()[0]


def _read_numbers(given: Sequence[int], name: str, blocks: int, scale: int) -> array[int]:
    numbers = array("l", given)
    if len(numbers) != blocks or min(numbers, default=0) < 0:
        raise ArgumentError(f"the {name} must be {blocks} numbers, none of them negative")
    return array("l", [number * scale for number in numbers])


def whole(view: memoryview) -> Side:
    return Side((address_of(view), view.nbytes, _BYTES, 0, 0), view)


def even_share(view: memoryview, blocks: int) -> int:
    share, rest = divmod(length_of(view), blocks) if blocks > 0 else (0, 0)
    if rest != 0:
        raise ArgumentError(f"{length_of(view)} elements do not make {blocks} equal blocks")
    return share


def in_blocks(view: memoryview, blocks: int, counts: Sequence[int] | None, offsets: Sequence[int] | None) -> Side:
    """The counts and offsets are in elements. Without counts, the blocks are equal and fill the buffer."""
    if counts is None and offsets is None:
        return Side((address_of(view), even_share(view, blocks) * view.itemsize, _BYTES, 0, 0), view)
    if counts is None:
        raise ArgumentError("offsets need counts")
    sizes = _read_numbers(counts, "counts", blocks, view.itemsize)
    starts = array("l") if offsets is None else _read_numbers(offsets, "offsets", blocks, view.itemsize)
    reach = max((start + size for start, size in zip(starts, sizes) if size > 0), default=0) if starts else sum(sizes)
    if reach > view.nbytes:
        raise ArgumentError(f"the blocks reach {reach // view.itemsize} elements into a buffer of {length_of(view)}")
    return Side((address_of(view), 0, _BYTES, _start_of(sizes), _start_of(starts) if starts else 0),
                (view, sizes, starts))


def scattered(buffers: Sequence[Buffer], role: str, blocks: int, is_written: bool) -> Side:
    """Each block is a buffer of its own."""
    if len(buffers) != blocks:
        raise ArgumentError(f"there are {len(buffers)} {role}s, and must be {blocks}")
    views = [view_of(buffer, role, is_written) for buffer in buffers]
    sizes = array("l", [view.nbytes for view in views])
    addresses = array("l", [address_of(view) for view in views])
    return Side((0, 0, _BYTES, _start_of(sizes), _start_of(addresses)), (views, sizes, addresses))


def operands(view: memoryview, count: int) -> Side:
    return Side((address_of(view), count, type_of(view), 0, 0), view)


def uneven_operands(view: memoryview, counts: Sequence[int], blocks: int) -> Side:
    lengths = _read_numbers(counts, "counts", blocks, 1)
    if sum(lengths) != length_of(view):
        raise ArgumentError(f"the counts add up to {sum(lengths)}, but the input has {length_of(view)} elements")
    return Side((address_of(view), 0, type_of(view), _start_of(lengths), 0), (view, lengths))


def result_for(given: memoryview, out: Buffer | None, count: int) -> Side:
    view = view_of(out, "output", True)
    if type_of(view) != type_of(given) or length_of(view) != count:
        raise ArgumentError(f"the output has {length_of(view)} elements of the format {view.format!r}, "
                            f"and must have {count} of {given.format!r}")
    return operands(view, count)
