#!/bin/bash
# usage: sbatch tutti.sbatch PROGRAM [ARGUMENT...]
# Runs an MPI program on Tutti. A program that links libtutti needs no tutti-run.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --time=30

# The job's output ends with the transports used and the calls served.
export TUTTI_REPORT=1

# For a program built with MPICH, MVAPICH or Intel MPI, use --mpi=pmi2.
srun --mpi=pmix tutti-run "$@"
