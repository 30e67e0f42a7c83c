# Runs jobs on the software model of libibverbs and libmlx5, which they load in place of the real.
# shellcheck shell=bash disable=SC2154 # tap.sh sets $build and $scratch

mkdir "$scratch/model"
for library in libibverbs.so.1 libmlx5.so.1 librdmacm.so.1; do
    ln -s "$build/tests/model/.libs/libibverbs.so" "$scratch/model/$library"
done

# with_model COMMAND...: on a fabric of its own.
with_model() {
    local fabric status=0
    fabric=$(mktemp -u -p "$scratch")
    VERBS_MODEL_FABRIC=$fabric VERBS_MODEL_EXPLAIN=1 LD_LIBRARY_PATH=$scratch/model:$LD_LIBRARY_PATH "$@" || status=$?
    rm -f "$fabric"
    return "$status"
}

# modelled RANKS [NAME=VALUE...] PROGRAM...: no two ranks share memory.
modelled() {
    with_model launch "$1" TUTTI_TRANSPORTS=verbs "${@:2}"
}

has() {
    echo "VERBS_MODEL_DEVICES=$1"
}

# two_kinds DEVICES-OF-RANK-0 DEVICES-OF-RANK-1 [NAME=VALUE...] PROGRAM...: on two hosts.
two_kinds() {
    # shellcheck disable=SC2016
    with_model placed "a b" "${@:3:1}" bash -c \
        'kinds=("$0" "$1"); VERBS_MODEL_DEVICES=${kinds[PMIX_RANK]} exec env "${@:2}"' "$1" "$2" "${@:4}"
}
