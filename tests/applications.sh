#!/bin/bash
# Unmodified applications give the same results with the interposer, which serves 99% of their calls.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"
# shellcheck source=tests/applications/applications.sh
. "$tests/applications/applications.sh"

# Two ranks have only one order in which to add, so the results agree to the bit.
is_unchanged() {
    cd "$(mktemp -d)" || return
    "run_$1" >without || return
    "run_$1" TUTTI_REPORT=1 tutti-run >with 2>report || { cat report && return 1; }
    [ -s with ] && diff without with && echo "$(share_served report)% served" && (($(share_served report) >= 99))
}

for application in "${applications[@]}"; do
    if has_application "$application"; then
        check "$application" noted is_unchanged "$application"
    else
        skip "$application" "not installed"
    fi
done
finish
