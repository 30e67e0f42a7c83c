"""usage: kmeans.py ROUNDS. Clusters random points, with buffers and with pickled objects."""

import sys

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
points = np.random.default_rng(world.rank).random((200, 4))
centres = world.bcast(points[:8].copy())
for _ in range(int(sys.argv[1])):
    nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    members = np.eye(len(centres))[nearest]
    sums, counts = members.T @ points, members.sum(axis=0)
    world.Allreduce(MPI.IN_PLACE, sums)
    world.Allreduce(MPI.IN_PLACE, counts)
    centres = sums / counts[:, None]
sizes = world.gather(np.bincount(nearest).tolist())
if world.rank == 0:
    print(centres.round(12), sizes)
