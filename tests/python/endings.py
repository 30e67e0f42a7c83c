"""usage: endings.py raises|exits|leaves_first

Rank 1 ends in that way, and rank 0 prints what it sees.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("tutti")
way, rank = sys.argv[1], dist.get_rank()
sign = Path(os.environ["TMPDIR"], "rank-1-has-left")
if rank == 1 and way == "raises":
    raise KeyError("no such sample")
if rank == 1 and way == "leaves_first":
    dist.destroy_process_group()
    sign.touch()
while rank == 0 and way == "leaves_first" and not sign.exists():
    time.sleep(0.05)
if rank == 0:
    try:
        dist.all_reduce(torch.ones(1))
    except dist.DistBackendError as error:
        print("rank 0 sees:", error)
