"""usage: spectra.py SIDE ROUNDS. Transforms a cube there and back with mpi4py-fft."""

import hashlib
import sys

import numpy as np
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

world = MPI.COMM_WORLD
side = int(sys.argv[1])
# A plan that FFTW has timed could differ from run to run, and the last bits with it.
transform = PFFT(world, (side, side, side), dtype=complex, planner_effort="FFTW_ESTIMATE")
field = newDistArray(transform, False)
field[:] = np.random.default_rng(world.rank).random(field.shape)
for _ in range(int(sys.argv[2])):
    field[:] = transform.backward(transform.forward(field))
digests = world.gather(hashlib.sha256(field.tobytes()).hexdigest())
if world.rank == 0:
    print(*digests)
