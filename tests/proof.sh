#!/bin/sh
# The proof for more ranks than `make check` takes: all 130 in the long run.
[ -z "${LONG_TESTS:-}" ] || exec tests/prove 130
exec tests/prove 34
