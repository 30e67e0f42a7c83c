"""Data-parallel training on Tutti, which goes on from its checkpoint if torchrun restarts it.

    torchrun --nproc-per-node 4 --max-restarts 3 train.py
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

EPOCHS = 5
CHECKPOINT = Path("checkpoint.pt")


def make_batch(epoch: int, step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each rank draws its own points, and the model is to learn their distance from the origin."""
    seed = (epoch * 1000 + step) * dist.get_world_size() + dist.get_rank()
    points = torch.randn(64, 8, generator=torch.Generator().manual_seed(seed))
    return points, points.norm(dim=1, keepdim=True)


def save(model: nn.Module, epochs_done: int) -> None:
    """The file is replaced in one step, so a restart never finds half of one."""
    draft = CHECKPOINT.with_suffix(".draft")
    torch.save({"weights": model.state_dict(), "epochs_done": epochs_done}, draft)
    os.replace(draft, CHECKPOINT)


def main() -> None:
    dist.init_process_group("tutti")
    model = nn.Sequential(nn.Linear(8, 128), nn.ReLU(), nn.Linear(128, 1))
    first_epoch = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT)
        model.load_state_dict(state["weights"])
        first_epoch = state["epochs_done"]
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03)

    for epoch in range(first_epoch, EPOCHS):
        for step in range(40):
            points, distances = make_batch(epoch, step)
            loss = nn.functional.mse_loss(parallel(points), distances)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
        mean_loss = loss.detach()
        dist.all_reduce(mean_loss, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {mean_loss:.3f}")
            save(model, epoch + 1)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
