"""Runs the test_ functions of a script on one rank of a job: all of them, or those named as arguments."""

import re
import sys
from contextlib import contextmanager


@contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"no {pattern!r} in: {error}"
    else:
        raise AssertionError(f"no {kind} with {pattern!r} was raised")


def run_tests(names, *arguments):
    for name in sys.argv[1:] or [name for name in names if name.startswith("test_")]:
        names[name](*arguments)
