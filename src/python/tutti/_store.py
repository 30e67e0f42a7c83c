"""The ranks of a process group start their job through PyTorch's store.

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
_RECORDS_IN_KEY = 256  # a record has 8 KiB at most, and a TCPStore refuses values of 8 MiB


def _name_ranks(ranks: list[int]) -> str:
    named = ", ".join(map(str, ranks[:_MOST_NAMED]))
    more = f" and {len(ranks) - _MOST_NAMED} more" if len(ranks) > _MOST_NAMED else ""
    return f"rank{'s' if len(ranks) > 1 else ''} {named}{more}"


class StoreGroup:
    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta) -> None:
        self._store = store
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._round = 0
        self._record_bytes = 0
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

    def _key(self, name: object) -> str:
        return f"{self._prefix}/{self._round}/{name}"

    def publish(self, record: bytes) -> None:
        """Rank 0 joins the records in blocks, so that a rank which reads them all needs few requests."""
        self._round += 1
        self._record_bytes = len(record)
        self._store.set(self._key(self._rank), record)  # type: ignore[arg-type]
        if self._rank > 0:
            self._await([self._key("done")], "all ranks")
            return
        for first in range(0, self._size, _RECORDS_IN_KEY):
            keys = [self._key(rank) for rank in range(first, min(first + _RECORDS_IN_KEY, self._size))]
            self._await(keys, f"the ranks {first} to {first + len(keys) - 1}")
            self._store.set(self._key(f"from-{first}"), b"".join(self._store.multi_get(keys)))  # type: ignore[arg-type]
        self._store.set(self._key("done"), "1")

    def fetch(self, first: int, count: int) -> bytes:
        if count == 1:
            return self._store.get(self._key(first))
        skipped = first % _RECORDS_IN_KEY
        starts = range(first - skipped, first + count, _RECORDS_IN_KEY)
        blocks = b"".join(self._store.get(self._key(f"from-{start}")) for start in starts)
        return blocks[skipped * self._record_bytes:(skipped + count) * self._record_bytes]
