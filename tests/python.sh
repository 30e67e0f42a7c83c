#!/bin/bash
# The Python package and the back end for PyTorch, as pip installs them.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate

pytorch=${XDG_CACHE_HOME:-$HOME/.cache}/tutti-mpis/pytorch
if [ ! -x "$pytorch/bin/torchrun" ]; then
    skip "Python and PyTorch" "conda-forge's pytorch-cpu is not installed"
    finish
    exit
fi
unset LD_LIBRARY_PATH MAKEFLAGS MAKELEVEL TESTS
export PATH=$pytorch/bin:$PATH PYTHONPATH=$scratch/site PYTHONDONTWRITEBYTECODE=1
export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo
scripts=$tests/python

# pip_install SOURCE TARGET
pip_install() {
    cd "$1" && pip install --quiet --no-build-isolation --no-index --target "$2" .
}

# These are the tarball's files, in a folder of their own, since install.sh may be packing one too.
unpack_tarball() {
    make --silent distdir distdir="$scratch/tarball"
}

with_built_library() {
    unpack_tarball && LIBTUTTI=$build/.libs/libtutti.so.0 CFLAGS=-Werror CXXFLAGS='-O0 -Werror' pip_install "$scratch/tarball" "$scratch/site"
}

# This host has neither PyTorch nor the headers of PMIx and rdma-core, as far as the build can tell.
on_a_bare_host() {
    mkdir -p "$scratch/bare/infiniband" && echo '#error' >"$scratch/bare/infiniband/mlx5dv.h" &&
        cp "$(pkg-config --variable pcfiledir hwloc)/hwloc.pc" "$scratch/bare" &&
        sed -i /^Requires.private/d "$scratch/bare/hwloc.pc" &&
        echo 'import sys; sys.modules["torch"] = None' >"$scratch/bare/sitecustomize.py" &&
        rm -rf "$scratch/tarball/build" &&
        PYTHONPATH=$scratch/bare PKG_CONFIG_LIBDIR=$scratch/bare CPPFLAGS=-I$scratch/bare CFLAGS=-O0 \
            pip_install "$scratch/tarball" "$scratch/lean" || return
    export PYTHONPATH=$scratch/lean
    says 1 'this Tutti was built without it' launch 1 python -c 'import tutti; tutti.init()' &&
        says 0 'using tcp, because of verbs: this Tutti was built without' \
            run 3 --no-python "$tests/support/as-node" "a b c" python "$scripts/arrays.py" test_reductions
}

from_clone() {
    git -c safe.directory='*' clone --quiet "$tests/.." "$scratch/clone" && pip_install "$scratch/clone" "$scratch/cloned" &&
        PYTHONPATH=$scratch/cloned run 2 "$scripts/backend.py"
}

# run RANKS [OPTION...] SCRIPT [ARG...]
run() {
    timeout -k 5 600 torchrun --nproc-per-node "$@"
}

over_tcp() {
    TUTTI_TRANSPORTS=tcp "$@"
}

restarts() {
    run 3 --max-restarts 1 "$scripts/restart.py" 2>&1 | tee "$scratch/output" &&
        [ "$(grep -Eo 'rank [01] has named the dead rank|rank [012] has finished' "$scratch/output" | wc -l)" = 5 ]
}

# ends WAY: the ranks are started by hand, since torchrun would end rank 0 as soon as rank 1 has failed.
ends() {
    export MASTER_ADDR=localhost MASTER_PORT=29500 WORLD_SIZE=2
    RANK=1 timeout 100 python "$scripts/endings.py" "$1" &
    RANK=0 timeout 100 python "$scripts/endings.py" "$1" || return
    wait $! || [ "$1" = raises ]
}

example_learns() {
    cd "$scratch" && lines 1 '^epoch 4: loss 0\.0' run 2 "$tests/../doc/examples/train.py"
}

# passes_what_gloo_does RANKS
passes_what_gloo_does() {
    local backend
    for backend in gloo tutti; do
        WORLD_SIZE=$1 python "$scripts/upstream.py" $backend 2>/dev/null | grep '^outcome .* passed' | sort >"$scratch/$backend" || return
    done
    wc -l "$scratch"/{gloo,tutti}
    ! comm -23 "$scratch/gloo" "$scratch/tutti" | grep .
}

always "pip installs it from the tarball" with_built_library
check "NumPy arrays, under torchrun" run 3 "$scripts/arrays.py"
long check "the same under mpirun, by TCP" over_tcp launch 4 python "$scripts/arrays.py"
check "torch.distributed's calls on 3 ranks" run 3 "$scripts/backend.py"
long check "the same on 2 ranks, by TCP" over_tcp run 2 "$scripts/backend.py"
for ranks in $(amount 2 "2 4"); do
    check "DDP, FSDP2, HSDP, DTensor and a checkpoint match one process, on $ranks ranks" run "$ranks" "$scripts/training.py"
done
check "torchrun restarts a job whose worker is killed" restarts
check "the others learn of a rank's exception" says 0 "sees: .*rank 1 .* it raised KeyError\('no such sample'\)" ends raises
long check "and of its exit" says 0 'sees: .*rank 1 .* called tutti_finalize' ends exits
long check "destroying the group holds no rank up" says 0 'sees: .*rank 1 .* called tutti_finalize' ends leaves_first
check "pip builds the library too, with no PyTorch, PMIx or verbs" on_a_bare_host
long check "the example learns" example_learns
long check "the benchmark runs" says 0 '^geomean [0-9.]+ worst' run 2 "$tests/../bench/pytorch.py" --largest 4
[ ! -e "$tests/../.git" ] || long check "pip installs it from a clone" from_clone
for ranks in 3 8; do
    long check "PyTorch's own tests that Gloo passes, on $ranks ranks" noted passes_what_gloo_does $ranks
done
[ "$(uname -m)" != x86_64 ] ||
    long check "training across two Soft-RoCE nodes" noted "$tests/lab/lab" -n 2 -t 1500 "$scripts/across-nodes" "$scratch/site"
finish
