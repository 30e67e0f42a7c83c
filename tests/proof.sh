#!/bin/sh
# The whole proof. `make check` runs its quick part.
exec tests/prove 130
