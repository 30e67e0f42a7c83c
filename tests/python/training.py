"""Parallel training on an even number of ranks. Each rank also trains the same model alone, as the reference."""

import copy
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from runner import run_tests
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset

STEPS, BATCH, WIDTH = 3, 4, 24


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, WIDTH))


def batch(rank, step):
    return torch.randn(BATCH, WIDTH, generator=torch.Generator().manual_seed(100 * rank + step))


def loss_of(model, inputs):
    return (model(inputs).float() - 1).square().mean()


def descend(model):
    with torch.no_grad():
        for weights in model.parameters():
            if weights.grad is not None:
                weights.add_(weights.grad, alpha=-0.5)
            weights.grad = None


def train(model, batches):
    for inputs in batches:
        loss_of(model, inputs).backward()
        descend(model)


def train_alone(model, size, takes_part=lambda rank, step: True, inputs_of=batch):
    for step in range(STEPS):
        sum(loss_of(model, inputs_of(rank, step)) / size for rank in range(size) if takes_part(rank, step)).backward()
        descend(model)
    return model


def check_weights(model, reference, tolerance=1e-5):
    for got, wanted in zip(model.parameters(), reference.parameters(), strict=True):
        whole = got.full_tensor() if isinstance(got, DTensor) else got
        torch.testing.assert_close(whole, wanted, rtol=tolerance, atol=tolerance)


def test_ddp_with_forked_loaders(rank, size):
    model = DistributedDataParallel(make_model(), bucket_cap_mb=0.001)
    samples = TensorDataset(torch.cat([batch(rank, step) for step in range(STEPS)]))
    loader = DataLoader(samples, BATCH, num_workers=2, multiprocessing_context="fork")
    train(model, (inputs for (inputs,) in loader))
    check_weights(model, train_alone(make_model(), size))


class Branches(nn.Module):
    """A batch takes the branch that its first value chooses, and none takes the third."""

    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(make_model() for _ in range(3))

    def forward(self, inputs):
        return self.branches[int(inputs[0, 0] > 0)](inputs)


def test_ddp_with_unused_parameters(rank, size):
    model = DistributedDataParallel(Branches(), find_unused_parameters=True)
    train(model, (batch(rank, step) for step in range(STEPS)))
    check_weights(model, train_alone(Branches(), size))


def test_ddp_with_join(rank, size):
    def takes_part(rank, step):
        return step < STEPS - rank % STEPS

    model = DistributedDataParallel(make_model())
    with model.join():
        train(model, (batch(rank, step) for step in range(STEPS) if takes_part(rank, step)))
    check_weights(model, train_alone(make_model(), size, takes_part))


def test_ddp_with_sparse_gradients(rank, size):
    def words(rank, step):
        return (batch(rank, step).abs() * 5).long()[0]

    torch.manual_seed(0)
    reference = nn.Embedding(50, 3, sparse=True)
    model = DistributedDataParallel(copy.deepcopy(reference))
    train(model, (words(rank, step) for step in range(STEPS)))
    check_weights(model, train_alone(reference, size, inputs_of=words))


def shard(model, mesh, **options):
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh, **options)
    return model


def test_fsdp2_in_bf16(rank, size):
    """Both compute in bf16 from the same weights, so only the rounding of the gradients' sum differs."""
    model = shard(make_model(), init_device_mesh("cpu", (size,)), mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    train(model, (batch(rank, step) for step in range(STEPS)))
    reference = make_model()
    for step in range(STEPS):
        for other in range(size):
            narrow = copy.deepcopy(reference).bfloat16()
            loss_of(narrow, batch(other, step).bfloat16()).backward()
            for weights, narrowed in zip(reference.parameters(), narrow.parameters()):
                weights.grad = narrowed.grad.float() / size + (0 if weights.grad is None else weights.grad)
        descend(reference)
    check_weights(model, reference, 1e-3)


def test_hsdp(rank, size):
    model = shard(make_model(), init_device_mesh("cpu", (2, size // 2), mesh_dim_names=("replicas", "shards")))
    train(model, (batch(rank, step) for step in range(STEPS)))
    check_weights(model, train_alone(make_model(), size))


def test_dtensor(rank, size):
    mesh = init_device_mesh("cpu", (size,))
    model = parallelize_module(make_model(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    train(model, (batch(0, step) for step in range(STEPS)))
    check_weights(model, train_alone(make_model(), 1))
    uneven = batch(0, 0)[:3, :7]
    spread = distribute_tensor(uneven, mesh, [Shard(0)]).redistribute(mesh, [Shard(1)])
    torch.testing.assert_close((spread @ spread.T).redistribute(mesh, [Replicate()]).to_local(), uneven @ uneven.T)


def test_async_checkpoint(rank, size):
    """Training goes on while the checkpoint is written, which has a group of its own as PyTorch asks."""
    folder = Path(os.environ["TMPDIR"], f"checkpoint-of-{size}")
    mesh = init_device_mesh("cpu", (size,))
    model = shard(make_model(), mesh)
    train(model, (batch(rank, step) for step in range(STEPS)))
    saved = dcp.async_save(model.state_dict(), checkpoint_id=folder, process_group=dist.new_group())
    train(model, (batch(rank, step) for step in range(STEPS)))
    saved.result()
    state = model.state_dict()
    dcp.load(state, checkpoint_id=folder)
    model.load_state_dict(state)
    check_weights(model, train_alone(make_model(), size))


if __name__ == "__main__":
    dist.init_process_group("tutti")
    run_tests(globals(), dist.get_rank(), dist.get_world_size())
    dist.destroy_process_group()
