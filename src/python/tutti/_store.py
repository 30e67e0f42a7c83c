"""An allgather through PyTorch's store, by which the ranks of a process group start their job.

torchrun keeps its store over a restart, so any key of a fixed name may be an earlier attempt's. The ranks therefore
agree on a random prefix first. Each posts a random token, and rank 0 answers every token that it finds with the
prefix. An answer to a stale token reaches nobody, and rank 0 goes on until each rank has written under the prefix.
"""

from __future__ import annotations

import logging
import secrets
import time
from datetime import timedelta

from torch._C._distributed_c10d import Store
from torch.distributed import DistStoreError

_LONGEST_PAUSE = 0.1
_REPORT_AFTER = 60
_MOST_NAMED = 8
_LONGEST_VALUE = 1 << 20  # a TCPStore refuses values of 8 MiB


def _name_ranks(ranks: list[int]) -> str:
    named = ", ".join(map(str, ranks[:_MOST_NAMED]))
    more = f" and {len(ranks) - _MOST_NAMED} more" if len(ranks) > _MOST_NAMED else ""
    return f"rank{'s' if len(ranks) > 1 else ''} {named}{more}"


class StoreGather:
    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta) -> None:
        self._store = store
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._round = 0
        self._prefix = self._welcome_all() if rank == 0 else self._ask_for_prefix()

    def _await(self, keys: list[str], whom: str) -> None:
        try:
            self._store.wait(keys, self._timeout)
        except RuntimeError as error:
            raise DistStoreError(f"tutti: rank {self._rank} has waited in vain for {whom} to join the group") from error

    def _ask_for_prefix(self) -> str:
        token = secrets.token_hex(8)
        self._store.set(f"tutti/token/{self._rank}", token)
        self._await([f"tutti/answer/{token}"], "rank 0")
        prefix = self._store.get(f"tutti/answer/{token}").decode()
        self._store.set(f"{prefix}/here/{self._rank}", "1")
        return prefix

    def _welcome_all(self) -> str:
        prefix = f"tutti/{secrets.token_hex(8)}"
        missing = list(range(1, self._size))
        start = time.monotonic()
        has_reported = False
        while missing := [rank for rank in missing if not self._store.check([f"{prefix}/here/{rank}"])]:
            for key in (f"tutti/token/{rank}" for rank in missing):
                if self._store.check([key]):
                    self._store.set(f"tutti/answer/{self._store.get(key).decode()}", prefix)
            waited = time.monotonic() - start
            complaint = f"tutti: rank 0 has waited {waited:.1f} s for {_name_ranks(missing)} to join the group"
            if 0 < self._timeout.total_seconds() <= waited:
                raise DistStoreError(complaint)
            if waited >= _REPORT_AFTER and not has_reported:
                logging.getLogger("tutti").warning(complaint)
                has_reported = True
            time.sleep(min(waited / 8, _LONGEST_PAUSE))
        return prefix

    def __call__(self, record: bytes) -> bytes:
        """Rank 0 joins the records, so that each other rank needs a few requests, and not one for every rank."""
        self._round += 1
        folder = f"{self._prefix}/{self._round}"
        parts = {f"{folder}/all/{start}": start for start in range(0, len(record) * self._size, _LONGEST_VALUE)}
        if self._rank > 0:
            self._store.set(f"{folder}/{self._rank}", record)  # type: ignore[arg-type]
            self._await(list(parts), "all ranks")
            return b"".join(self._store.get(key) for key in parts)
        records = [record]
        for rank in range(1, self._size):
            self._await([f"{folder}/{rank}"], f"rank {rank}")
            records.append(self._store.get(f"{folder}/{rank}"))
        table = b"".join(records)
        for key, start in parts.items():
            self._store.set(key, table[start:start + _LONGEST_VALUE])  # type: ignore[arg-type]
        return table
