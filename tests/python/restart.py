"""Under torchrun: the last rank is killed in the first attempt, the others name it, and the second attempt finishes.

The job of `import tutti` starts through torchrun's store too, and so also meets the first attempt's key.
"""

import os
import signal
import time

import numpy as np
import torch
import torch.distributed as dist
import tutti
from runner import raises

is_first_attempt = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
# Rank 0 comes last, so that the others find only stale keys at first.
pause = 0.3 if os.environ["RANK"] == "0" and not is_first_attempt else 0
signal.signal(signal.SIGTERM, signal.SIG_IGN)
time.sleep(pause)
dist.init_process_group("tutti")
time.sleep(pause)
world = tutti.init()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
last = world.size - 1
for step in range(4):
    if is_first_attempt and step == 2 and world.rank == last:
        os.kill(os.getpid(), signal.SIGKILL)
    if is_first_attempt and step == 2:
        with raises(RuntimeError, f"lost rank {last}"):
            model(torch.ones(1, 4)).backward()
        print(f"rank {world.rank} has named the dead rank", flush=True)
        raise SystemExit(1)
    model(torch.ones(1, 4)).backward()
    world.allreduce(np.ones(1))
assert model.module.bias.grad.item() == 4
print(f"rank {world.rank} has finished", flush=True)
