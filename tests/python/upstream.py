"""usage: upstream.py gloo|tutti [PATTERN]

Runs the distributed tests that come with PyTorch on WORLD_SIZE ranks, and prints a line with each one's outcome.
Many of them run only on a back end of Gloo's name, so with `tutti` that name is given to Tutti.
"""

import multiprocessing
import os
import re
import sys
import types
import unittest

os.environ.update(BACKEND="gloo", INIT_METHOD=f"file://{os.environ['TMPDIR']}/store-{os.getpid()}")
# PyTorch's TestCase derives from that of a package which conda-forge lacks, and these tests use none of it.
sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase, ACCEPT=False)

import torch.distributed as dist
from torch.testing._internal.distributed import distributed_test

CALLS = "all_gather|all_reduce|all_to_all|allreduce|barrier|broadcast|gather|recv|reduce|scatter|send"


class Tests(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # Forked ranks need not import PyTorch again, and inherit the back end's name.
        self._start_processes(multiprocessing.get_context("fork").Process)


def give_gloos_name_to_tutti():
    dist.Backend._ensure_backend_registered("tutti")
    dist.Backend._plugins["GLOO"] = dist.Backend._plugins["TUTTI"]
    # These lists have the back ends whose own events the tests look for in a profile, by Gloo's names.
    for backends in (distributed_test.PROFILING_SUPPORTED_BACKENDS,
                     distributed_test.SEND_RECV_PROFILING_SUPPORTED_BACKENDS):
        backends.remove("gloo")


def outcome_of(name):
    result = unittest.TestResult()
    unittest.TestSuite([Tests(name)]).run(result)
    for _, trace in result.errors + result.failures:
        print(trace, file=sys.stderr)
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed"


if __name__ == "__main__":
    if sys.argv[1] == "tutti":
        give_gloos_name_to_tutti()
    for name in unittest.defaultTestLoader.getTestCaseNames(Tests):
        if re.search(sys.argv[2] if len(sys.argv) > 2 else CALLS, name):
            print("outcome", name, outcome_of(name), flush=True)
