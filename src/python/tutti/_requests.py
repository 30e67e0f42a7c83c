"""Calls that have been started, and the ways to wait for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tutti import _native
from tutti._errors import ArgumentError, Error, PendingError


class Request:
    """Its buffers are Tutti's until a wait or a test has found it finished."""

    def __init__(self, native: _native.Request) -> None:
        self._native = native
        self._failure: Error | None = None

    def wait(self, timeout: float | None = None) -> None:
        """After `timeout` seconds it raises PendingError. The request then goes on, as it does after Ctrl-C."""
        waitany([self], timeout)

    def test(self) -> bool:
        try:
            self.wait(0)
        except PendingError:
            return False
        return True


class Received(NamedTuple):
    source: int
    nbytes: int


class Receive(Request):
    def cancel(self) -> None:
        """Unless a message has matched it already, the next wait raises CancelledError."""
        self._native.cancel()

    def result(self, timeout: float | None = None) -> Received:
        self.wait(timeout)
        return Received(*self._native.envelope())


def _find_ended(requests: Sequence[Request]) -> int | None:
    return next((index for index, request in enumerate(requests) if request._native.is_ended()), None)


def waitany(requests: Sequence[Request], timeout: float | None = None) -> int:
    """Returns the index of a request that has finished, now or earlier, or raises its exception."""
    if not requests:
        raise ArgumentError("there is no request to wait for")
    failure = None
    if _find_ended(requests) is None:
        try:
            _native.wait_for_any(tuple(request._native for request in requests),
                                 math.inf if timeout is None else timeout)
        except Error as error:
            failure = error
    index = _find_ended(requests)
    if index is None:
        raise failure or AssertionError("a wait has ended no request")
    ended = requests[index]
    ended._failure = ended._failure or failure
    if ended._failure:
        raise ended._failure
    return index


def waitall(requests: Sequence[Request]) -> None:
    """Waits for all of them, and then raises the first failure, if there is one."""
    failures = []
    for request in requests:
        try:
            request.wait()
        except Error as error:
            failures.append(error)
    if failures:
        raise failures[0]
