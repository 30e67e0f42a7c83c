"""The back end "tutti" of torch.distributed, which PyTorch finds by its entry point.

The default process group is a job's world, and its subgroups are communicators of that job, made without any
communication. A subgroup of another back end's default group is a job by itself.
"""

from __future__ import annotations

import atexit
import hashlib
import os
import sys
import threading
from collections import Counter
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from tutti import _native
from tutti._job import World
from tutti._store import StoreGroup

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Backend, _DistributedBackendOptions

_ADVICE = "install Tutti again where this PyTorch is, with `pip install --no-build-isolation --force-reinstall .`"
try:
    from tutti import _c10d
except ImportError as error:
    raise ImportError(f"Tutti's back end has not been built for PyTorch {torch.__version__}; {_ADVICE}") from error
if torch.__version__.split(".")[:2] != _c10d.TORCH_VERSION.split(".")[:2]:
    raise ImportError(f"Tutti's back end is for PyTorch {_c10d.TORCH_VERSION}, and not {torch.__version__}; {_ADVICE}")

# destroy_process_group waits this long for the other ranks, and then leaves the wait to a thread.
_SECONDS_FOR_OTHERS = 1


class _Job(World):
    def __init__(self, native: _native.Comm) -> None:
        super().__init__(native)
        self.calls = _c10d.Job(self._address)
        self._groups: Counter[str] = Counter()
        self._ender: threading.Thread | None = None

    def name_group(self, group_id: str, ranks: list[int]) -> int:
        """PyTorch may use an id again, but all members have then made that group equally often."""
        group = f"{group_id} {ranks}"
        self._groups[group] += 1
        digest = hashlib.blake2b(f"{group} {self._groups[group]}".encode(), digest_size=7).digest()
        return int.from_bytes(digest, "little")

    def _end(self, must_drop: bool) -> None:
        _jobs.pop(self._address, None)
        self._job.interrupt_all()
        self.calls.close()
        try:
            self._job.end(must_drop)
        finally:
            self.calls.drain()
            atexit.unregister(self._end_at_exit)

    def end_in_background(self, must_drop: bool) -> None:
        """With Gloo a rank leaves at once, so the others may be waiting for what it does next."""
        if self._ender is None:
            self._ender = threading.Thread(target=self.drop if must_drop else self._finalize_quietly, daemon=True)
            self._ender.start()
            self._ender.join(_SECONDS_FOR_OTHERS)

    def _end_at_exit(self) -> None:
        if self._ender is None:
            super()._end_at_exit()
        elif os.getpid() == self._process and not hasattr(sys, "last_value"):
            self._ender.join()


_jobs: dict[int, _Job] = {}
_default_job: _Job | None = None


def _end_job(address: int, must_drop: bool) -> None:
    """The back end of a job's world calls this when it is shut down or aborted."""
    global _default_job
    job = _jobs.pop(address, None)
    if job is _default_job:
        _default_job = None
    if job is not None:
        job.end_in_background(must_drop)


def _make_backend(options: _DistributedBackendOptions, _backend_options: object) -> Backend:
    global _default_job
    ranks = list(options.global_ranks_in_group)
    label = f"the group of the global ranks {str(ranks[:8])[1:-1]}{', ...' * (len(ranks) > 8)}: " if ranks else ""
    if ranks and _default_job is not None and _default_job._process == os.getpid():
        name = _default_job.name_group(options.group_id, ranks)
        return _c10d.make_backend(_default_job.calls, name, ranks, label, options.timeout)
    group = StoreGroup(options.store, options.group_rank, options.group_size, options.timeout)
    job = _Job(_native.start_job(options.group_rank, options.group_size, None, group.publish, group.fetch, (), True))
    _jobs[job._address] = job
    if not ranks:
        _default_job = job
    return _c10d.make_backend(job.calls, 0, [], label, options.timeout)


def register() -> None:
    dist.Backend.register_backend("tutti", _make_backend, extended_api=True, devices=["cpu"])


register()
