#!/bin/bash
# A real Slurm on two Soft-RoCE nodes. Its daemons need a real root, which the lab's machines have.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/support/tap.sh"

if [ ! -e /run/lab ]; then
    if [ "$(uname -m)" = x86_64 ] && command -v slurmctld >/dev/null; then
        "$tests/lab/lab" -n 2 -t 1200 "$tests/slurm.sh"
        exit
    fi
    skip "Slurm" "needs slurmctld, and the lab"
    finish
    exit
fi
# shellcheck source=tests/applications/applications.sh
. "$tests/applications/applications.sh"

shared=/run/lab/slurm
export SLURM_CONF=$shared/slurm.conf

configure() {
    mkdir $shared && head -c 128 /dev/urandom >$shared/key && chmod 600 $shared/key &&
        echo CgroupPlugin=cgroup/v1 >$shared/cgroup.conf && cat >"$SLURM_CONF" <<-END
		ClusterName=lab
		SlurmctldHost=node0
		SlurmUser=root
		AuthInfo=socket=/run/munge.socket
		StateSaveLocation=/run/slurm-state
		SlurmdSpoolDir=/run/slurm-spool
		SlurmctldPidFile=/run/slurmctld.pid
		SlurmdPidFile=/run/slurmd.pid
		SlurmdLogFile=/run/slurmd.log
		SlurmctldLogFile=/run/slurmctld.log
		TmpFS=/run/tmp
		MailProg=/bin/true
		ProctrackType=proctrack/linuxproc
		SelectType=select/cons_tres
		SlurmdParameters=config_overrides
		MessageTimeout=100
		MpiDefault=none
		ReturnToService=2
		NodeName=node[0-1] CPUs=2
		PartitionName=all Nodes=ALL Default=YES
	END
}

start_slurm() {
    local munged="munged --force --key-file=$shared/key --socket=/run/munge.socket --pid-file=/run/munged.pid"
    munged+=" --log-file=/run/munged.log --seed-file=/run/munged.seed"
    configure && on node0 "$munged && slurmctld -f $SLURM_CONF && slurmd -f $SLURM_CONF" &&
        on node1 "$munged && slurmd -f $SLURM_CONF" && timeout 200 srun -N 2 true
}

across() {
    TUTTI_TRANSPORTS=shm,verbs TUTTI_REPORT=1 timeout -k 5 400 srun -N 2 "$@"
}

benchmarks() {
    lines 3 '^((allreduce|bcast),4,65536,.*,0,[^,]+|tutti: transports shm, verbs on rxe0.*)$' \
        across -n 4 --mpi="$1" tutti-bench allreduce bcast --csv -m 64k:64k -n 2 -w 0
}

# The manual's own script.
hpcc_as_a_batch_job() {
    cd "$scratch" && write_hpcc_input 100 &&
        timeout 900 sbatch --wait --nodes 2 --ntasks-per-node 1 --output report "$tests/../doc/examples/tutti.sbatch" hpcc
    cat report
    grep -q '^tutti: transports verbs on rxe0' report && read_hpcc_output && (($(share_served report) >= 95))
}

always "Slurm starts" start_slurm
check "tutti-bench under srun --mpi=pmix" benchmarks pmix
check "tutti-bench under srun --mpi=pmi2" benchmarks pmi2
check "plain srun is an error with the fix in it" says 1 'started 4 ranks.*srun --mpi=pmix' across -n 4 tutti-bench -e 8
! has_application hpcc || long check "HPCC across the nodes, from sbatch" hpcc_as_a_batch_job
finish
