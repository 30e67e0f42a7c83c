#!/bin/bash
# Jobs on GPU memory: with the stand-in for the driver, or with REAL_GPU=1 with the real one.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"
isolate
# shellcheck source=tests/support/model.sh
. "$tests/support/model.sh"
# shellcheck source=tests/support/mpis.sh
. "$tests/support/mpis.sh"

if [ -z "${REAL_GPU:-}" ]; then
    mkdir "$scratch/cuda"
    ln -s "$build/tests/cuda/.libs/libcuda.so" "$scratch/cuda/libcuda.so.1"
    LD_LIBRARY_PATH=$scratch/cuda:$LD_LIBRARY_PATH
fi

export STEPS=150 TUTTI_GPU=ipc
everywhere=(ON_GPU=100 TUTTI_GPU_FROM=1)
mixed=(ON_GPU=70 MANAGED=20 TUTTI_GPU_FROM=1)
right=(every_collective random_program neighbors wildcards)
special=(gpu_memory_anew calls_follow_streams gpu_misuse)

# "${only_rank[@]}" RANK NAME=VALUE PROGRAM...: as a rank's command.
# shellcheck disable=SC2016
only_rank=(bash -c '[ "$PMIX_RANK" != "$0" ] || export "$1"; exec "${@:2}"')

# agrees_with_host RANKS SEED [NAME=VALUE...]: the host MPI runs the program on host memory.
agrees_with_host() {
    local results
    results=$(mktemp -d) && mkdir "$results"/{host,gpu} &&
        launch "$1" AS_REFERENCE=1 OMPI_MCA_coll=basic,self,libnbc "$scratch/differential" "$2" 300 "$results/host/rank" &&
        launch "$1" "${@:3}" tutti-run "$scratch/differential" "$2" 300 "$results/gpu/rank" &&
        [ "$(cat "$results"/host/* | wc -l)" = $(($1 * 300)) ] && diff -r "$results"/{host,gpu}
}

# nearest_is DEVICE COMMAND...
nearest_is() {
    [ "$("${@:2}" 2>&1 | sed -n 's/^tutti: rail \(.*\):1 near .*/\1/p')" = "$1" ]
}

assembles() {
    gpu-kernels "$scratch/kernels.ptx" && ptxas --gpu-name sm_80 "$scratch/kernels.ptx" -o "$scratch/kernels"
}

# each_call_fails LAST LAUNCH...: some of those jobs must end in errors, and the last be right.
each_call_fails() {
    local call
    for call in $(seq "$1") 100000; do
        "${@:2}" ON_GPU=100 FAILING_CALL="$call" job driver_fails || return
    done >"$scratch/outcomes"
    grep -q error "$scratch/outcomes" && [ "$(tail -n 1 "$scratch/outcomes")" = right ]
}

check "each kernel gives the host's bits" gpu-kernels
if command -v ptxas >/dev/null; then
    check "ptxas accepts the kernels" assembles
else
    skip "ptxas accepts the kernels" "it is not installed"
fi

check "one rank" env "${everywhere[@]}" job every_collective gpu_memory_anew
for ranks in $(amount 3 "2 4"); do
    check "IPC on $ranks ranks" launch "$ranks" "${everywhere[@]}" EXPECTED_ALGORITHM=cuda-ipc \
        job "${right[@]}" "${special[@]}" freed_memory_returns
    check "staging on $ranks ranks" launch "$ranks" ON_GPU=100 TUTTI_GPU=staging job "${right[@]}" "${special[@]}"
done
check "every reduction, reproducibly" launch 3 "${everywhere[@]}" TUTTI_REPRODUCIBLE=1 job every_reduction reproducible
check "device, managed and host memory at random" launch 3 "${mixed[@]}" job "${right[@]}" random_threads
check "a rank that has no driver" launch 3 "${everywhere[@]}" "${only_rank[@]}" 1 ON_GPU=0 job "${right[@]}"
check "staging in waves, by TCP" launch 2 ON_GPU=90 TUTTI_TRANSPORTS=tcp LARGEST=4000000 STEPS=60 \
    job every_size random_program calls_follow_streams
check "nodes of several ranks, with a progress thread" placed "a b a b" "${mixed[@]}" TUTTI_PROGRESS_THREAD=1 job "${right[@]}"
check "a driver that is loaded late" launch 2 job driver_comes_late
check "a device that is reset" launch 2 "${everywhere[@]}" job device_is_reset
check "a stream that stands still is named" says 0 'rank 1 .* waiting for the earlier work in a CUDA stream' \
    launch 2 ON_GPU=100 TUTTI_LATE_AFTER=0.5 TUTTI_TIMEOUT=3 job stream_stands_still
check "tutti-bench --memory cuda" lines 2 ' 0  shm-cuda-ipc$' \
    launch 2 TUTTI_GPU_FROM=1 tutti-bench allreduce alltoall --memory cuda -m 1M:1M -n 2 -w 1

if has_mpi openmpi && [ -e "$build/.libs/libtutti-mpi-openmpi.so" ]; then
    always "an MPI program compiles" compile_differential openmpi "$scratch/differential"
    check "MPI on device memory" agrees_with_host 2 1 "${everywhere[@]}"
    long check "MPI on any memory" agrees_with_host 3 2 "${mixed[@]}"
else
    skip "MPI" "Open MPI is not installed"
fi

if [ -n "${REAL_GPU:-}" ]; then
    for ranks in 2 4; do
        check "times on $ranks ranks" noted launch $ranks gpu-times 8 64K 256K 1M 4M 16M 64M
    done
    finish
    exit
fi

check "no GPU: one line" says 1 '^tutti-bench: --memory cuda needs a GPU.*no CUDA-capable device' \
    launch 2 CUDA_STAND_IN=gpu tutti-bench --memory cuda
check "memory that has no IPC handle" lines 0 . launch 2 "${everywhere[@]}" CUDA_STAND_IN=ipc job gpu_memory_anew
check "GPUs that cannot reach each other: one warning" lines 1 'rank 1 .* cannot map.*peer access' \
    launch 2 "${everywhere[@]}" "${only_rank[@]}" 1 CUDA_STAND_IN=peer-access job gpu_memory_anew

rdma=(TUTTI_GPU=rdma TUTTI_REPORT=1 VERBS_MODEL_LATE=1 TUTTI_CHUNK=128K)
registered='verbs gpu-registered [1-9]'
check "GPUDirect by dma-buf" says 0 "$registered" \
    modelled 3 "${everywhere[@]}" "${rdma[@]}" job "${right[@]}" every_size "${special[@]}" freed_memory_returns
long check "GPUDirect beside host memory" says 0 "$registered" modelled 4 "${mixed[@]}" "${rdma[@]}" job "${right[@]}"
long check "GPUDirect beside shared memory" says 0 "$registered" \
    with_model placed "a a b" "${everywhere[@]}" "${rdma[@]}" job "${right[@]}"
check "GPUDirect by peer memory" says 0 "$registered" modelled 2 "${everywhere[@]}" "${rdma[@]}" \
    CUDA_STAND_IN=dmabuf VERBS_MODEL_PEER_MEMORY=1 job every_size gpu_memory_anew
check "neither: one line of advice" lines 1 "nvidia-peermem|$registered" \
    modelled 2 "${everywhere[@]}" "${rdma[@]}" CUDA_STAND_IN=dmabuf job every_size
check "a GPU without RDMA" lines 0 "nvidia-peermem|$registered" \
    modelled 2 "${everywhere[@]}" "${rdma[@]}" CUDA_STAND_IN=rdma job every_size
check "no GPUDirect unless asked for" lines 0 "$registered" modelled 2 "${everywhere[@]}" TUTTI_REPORT=1 job every_size
# One of these moments falls within a striped message, whose other stripe lands.
for requests in 58 59 60 61 62; do
    check "a rail that fails under GPUDirect, after $requests requests" says 0 "$registered" modelled 2 "${everywhere[@]}" "${rdma[@]}" \
        VERBS_MODEL_DEVICES=mlx5_0,down-after=$requests+mlx5_1 job every_size gpu_memory_anew
done
for pair in 0A/mlx5_0 1B/mlx5_1; do
    check "the GPU on bus ${pair%/*} gets ${pair#*/}" nearest_is "${pair#*/}" \
        modelled 2 ON_GPU=100 "${rdma[@]}" VERBS_MODEL_DEVICES=mlx5_0+mlx5_1 "CUDA_STAND_IN_BUS=0000:${pair%/*}:00.0" \
        HWLOC_XMLFILE="$tests/support/nics-beside-gpus.xml" job barrier_waits
done

check "each call of the driver fails in turn, under IPC" each_call_fails "$(amount 4 13)" launch 2 TUTTI_GPU_FROM=1
long check "the same under staging" each_call_fails 12 launch 2 TUTTI_GPU=staging
long check "the same under GPUDirect" each_call_fails 16 modelled 2 TUTTI_GPU=rdma TUTTI_CHUNK=1M
finish
