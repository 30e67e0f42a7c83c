#!/bin/bash
# The lab says so when a guest's kernel panics, and does not wait for its time to run out.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

if [ "$(uname -m)" = x86_64 ]; then
    check "a panic is called a panic" says 125 '^lab: the kernel of node0 has panicked: .*sysrq' \
        "$tests/lab/lab" -n 1 -r 0 sh -c 'echo c >/proc/sysrq-trigger'
else
    skip "a panic" "the lab runs this host's programs on x86-64"
fi
finish
