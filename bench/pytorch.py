"""Times torch.distributed's collectives and a DDP step on Gloo and on Tutti, in one job.

    torchrun --nproc-per-node 2 bench/pytorch.py

The two back ends take turns within each cell, so both meet the same machine. Ranks refill their tensors and meet in a
barrier before each call, and a call takes as long as its slowest rank. Bytes are those of one rank's block of f32.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import cast

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

TURNS = 4
CALLS = {
    "all_reduce": lambda block, blocks, group: dist.all_reduce(block, group=group),
    "all_gather": lambda block, blocks, group: dist.all_gather_single(blocks, block, group=group),
    "reduce_scatter": lambda block, blocks, group: dist.reduce_scatter_single(block, blocks, group=group),
    "broadcast": lambda block, blocks, group: dist.broadcast(block, 0, group=group),
}

# A trial has what prepares a call, and the call.
Trial = tuple[Callable[[], object], Callable[[], object]]


def collective_trial(name: str, size: int, group: dist.ProcessGroup) -> Trial:
    block = torch.empty(size // 4)
    blocks = torch.empty(size // 4 * group.size())
    return lambda: (block.fill_(1), blocks.fill_(1)), lambda: CALLS[name](block, blocks, group)


def ddp_trial(group: dist.ProcessGroup) -> Trial:
    """The model has 32 MiB of gradients, and the batch is small, so the step is bound by memory and communication."""
    layers = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(8)))
    model = DistributedDataParallel(layers, process_group=group, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(8, 1024)
    return optimizer.zero_grad, lambda: (model(batch).square().mean().backward(), optimizer.step())


def time_calls(trial: Trial, group: dist.ProcessGroup, calls: int) -> list[float]:
    prepare, call = trial
    seconds = torch.empty(calls + 1, dtype=torch.float64)
    for index in range(calls + 1):
        prepare()
        dist.barrier(group)
        start = time.perf_counter()
        call()
        seconds[index] = time.perf_counter() - start
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return [float(1e6 * each) for each in seconds[1:]]


def compare(label: str, trials: dict[dist.ProcessGroup, Trial], calls: int) -> float:
    """Prints a row, and returns Gloo's median over Tutti's."""
    samples: list[list[float]] = [[] for _ in trials]
    for _ in range(TURNS):
        for times, (group, trial) in zip(samples, trials.items()):
            times += time_calls(trial, group, calls // TURNS)
    gloo, tutti = map(statistics.median, samples)
    tails = [f"{statistics.quantiles(times, n=100)[-1]:.1f}" if calls >= 1000 else "" for times in samples]
    if dist.get_rank() == 0:
        print(f"| {label} | {gloo:.1f} | {tutti:.1f} | {gloo / tutti:.2f} | {' | '.join(tails)} |", flush=True)
    return gloo / tutti


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--largest", type=int, default=64 << 20, help="in bytes")
    largest = parser.parse_args().largest
    dist.init_process_group("tutti")
    groups = [cast(dist.ProcessGroup, dist.new_group(backend=name)) for name in ("gloo", "tutti")]
    if dist.get_rank() == 0:
        print("| Call | Bytes | Gloo, us | Tutti, us | Ratio | Gloo's 99th percentile | Tutti's |\n" + "|---" * 7 + "|")
    ratios = []
    for name in CALLS:
        for size in (4**power for power in range(1, 20) if 4**power <= largest):
            calls = 1000 if size <= 4096 else max(8, min(200, (256 << 20) // size))
            trials = {group: collective_trial(name, size, group) for group in groups}
            ratios.append(compare(f"{name} | {size}", trials, calls))
    compare("DDP step | ", {group: ddp_trial(group) for group in groups}, 40)
    if dist.get_rank() == 0:
        print(f"\ngeomean {statistics.geometric_mean(ratios):.1f} worst {min(ratios):.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
