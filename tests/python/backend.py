"""torch.distributed's calls on 2 ranks or more. Every rank can make every other's input, and so the reference."""

import functools
import os
import signal
import threading
import time
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
from runner import raises, run_tests
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

OPS = [(ReduceOp.SUM, torch.add), (ReduceOp.PRODUCT, torch.mul), (ReduceOp.MIN, torch.minimum),
       (ReduceOp.MAX, torch.maximum), (ReduceOp.BAND, torch.bitwise_and), (ReduceOp.BOR, torch.bitwise_or),
       (ReduceOp.BXOR, torch.bitwise_xor)]


def data(rank, *shape, dtype=torch.float32):
    seed = torch.Generator().manual_seed(1000 * rank + sum(shape))
    return torch.randint(0, 3, shape, generator=seed).to(dtype)


def same(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def gapped(tensor):
    """Returns the same values with a gap after each."""
    return torch.stack([tensor, tensor], -1)[..., 0]


def blocking(call, *arguments, **options):
    assert call(*arguments, **options) is None


def waiting(call, *arguments, **options):
    call(*arguments, async_op=True, **options).wait()


def by_future(call, *arguments, **options):
    call(*arguments, async_op=True, **options).get_future().wait()


def polling(call, *arguments, **options):
    work = call(*arguments, async_op=True, **options)
    while not work.is_completed():
        time.sleep(0.0001)


def forgetting(call, *arguments, **options):
    """The program keeps the work and never waits for it, which Gloo allows before a barrier."""
    work = call(*arguments, async_op=True, **options)
    dist.barrier()
    del work


WAYS = [(end, lay_out) for end in (blocking, waiting, by_future, polling, forgetting) for lay_out in (torch.clone, gapped)]


def test_every_type_and_op(rank, size):
    for dtype in (torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.float16,
                  torch.bfloat16, torch.float32, torch.float64, torch.complex64):
        inputs = [data(other, 33, dtype=dtype) for other in range(size)]
        for op, combine in OPS[:1 if dtype.is_complex else 4 if dtype.is_floating_point else None]:
            mine = inputs[rank].clone()
            dist.all_reduce(mine, op)
            same(mine, functools.reduce(combine, inputs))
    mine = torch.tensor([float(size * rank)], requires_grad=True)
    dist.all_reduce(mine, ReduceOp.AVG)
    assert mine.item() == sum(range(size))
    for factor in (rank + 0.5, torch.tensor([rank + 0.5])):
        mine = torch.ones(3)
        dist.all_reduce(mine, dist._make_nccl_premul_sum(factor))
        same(mine, torch.full([3], size * size / 2))


def test_reductions(rank, size):
    inputs = torch.stack([data(other, size, 9000) for other in range(size)])
    total = inputs.sum(0)
    for end, lay_out in WAYS:
        mine, block = lay_out(inputs[rank]), lay_out(torch.zeros(9000))
        end(dist.reduce_scatter_single, block, mine.view(-1))
        same(block, total[rank])
        end(dist.reduce_scatter, block[:rank], [mine[other, 1:other + 1] for other in range(size)])
        same(block[:rank], total[rank, 1:rank + 1])
        end(dist.reduce, mine, 1)
        same(mine, total if rank == 1 else inputs[rank])
        mine = lay_out(inputs[rank])
        end(dist.all_reduce, mine)
        same(mine, total)


def test_moves(rank, size):
    inputs = torch.stack([data(other, size, 5) for other in range(size)])
    for end, lay_out in WAYS:
        mine, out = lay_out(inputs[rank]), lay_out(torch.zeros(size, 5))
        end(dist.all_gather, list(out), mine[0])
        same(out, inputs[:, 0])
        end(dist.all_gather_single, out, mine[1:2])
        same(out, inputs[:, 1])
        end(dist.gather, mine[0], list(out) if rank == 1 else None, 1)
        same(out, inputs[:, int(rank != 1)])
        end(dist.all_to_all_single, out, mine)
        same(out, inputs[:, rank])
        end(dist.broadcast, out, 1)
        same(out, inputs[:, 1])
        end(dist.all_to_all, list(out), list(mine))
        same(out, inputs[:, rank])
        end(dist.scatter, out[0], list(mine) if rank == 1 else None, 1)
        same(out[0], inputs[1, rank])


def test_uneven_moves(rank, size):
    blocks = [[data(source, source + target, 2) for target in range(size)] for source in range(size)]
    sent, wanted = blocks[rank], [blocks[source][rank] for source in range(size)]
    out = torch.zeros_like(torch.cat(wanted))
    dist.all_to_all_single(out, torch.cat(sent), list(map(len, wanted)), list(map(len, sent)))
    same(out, torch.cat(wanted))
    outs = [torch.zeros(source, 2) for source in range(size)]
    dist.all_gather(outs, sent[0])
    same(outs, [blocks[source][0] for source in range(size)])
    objects = [None] * size
    dist.all_gather_object(objects, "x" * rank)
    assert objects == ["x" * other for other in range(size)]


def test_tensors_that_overlap(rank, size):
    inputs = torch.stack([data(other, size, 3000) for other in range(size)])
    for rows in (range(size), [0] * size, [size - 1] * size):
        mine = inputs[rank].clone()
        dist.all_gather_single(mine.view(-1), mine[rows[rank]])
        same(mine, inputs[range(size), rows])
        mine, wanted = inputs[rank].clone(), inputs[rank].clone()
        wanted[rows[rank]] = inputs.sum(0)[rank]
        dist.reduce_scatter_single(mine[rows[rank]], mine.view(-1))
        same(mine, wanted)
    mine = inputs[rank].clone()
    dist.all_to_all_single(mine, mine)
    same(mine, inputs[:, rank])


def test_lists_and_coalesced_calls(rank, size):
    world = dist.group.WORLD
    inputs = torch.stack([data(other, 2, size, 4) for other in range(size)])
    pair = list(inputs[rank].clone())
    same(world.allreduce(pair).get_future().wait(), [inputs.sum((0, 1))] * 2)
    pair = list(inputs[rank].clone())
    options = dist.BroadcastOptions()
    options.rootRank, options.rootTensor = 1, 1
    world.broadcast(pair, options).wait()
    same(pair, [inputs[1, 1]] * 2)
    outs = torch.zeros(2, 2 * size, size, 4)
    world.allgather([list(out) for out in outs], list(inputs[rank])).wait()
    same(list(outs), [inputs.flatten(0, 1)] * 2)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        pair = [inputs[rank, 0].clone(), gapped(inputs[rank, 1, 0])]
        dist.all_reduce_coalesced(pair)
        same(pair, [inputs[:, 0].sum(0), inputs[:, 1, 0].sum(0)])
        outs = torch.zeros_like(inputs)
        dist.all_gather_coalesced([list(out) for out in outs], list(inputs[rank]), async_op=True).wait()
        same(outs, inputs)
    same([out + 0 for out in functional.all_gather_single_coalesced(list(inputs[rank]), world)],
         [inputs[:, half].flatten(0, 1) for half in range(2)])
    outs = torch.zeros(2, 1, 4)
    with dist._coalescing_manager():
        for out, given in zip(outs, inputs[rank]):
            dist.reduce_scatter_single(out, given)
    same(outs[:, 0], inputs.sum(0)[:, rank])


def test_sparse_allreduce(rank, size):
    for sparse_dimensions in (1, 2):
        inputs = [data(other, 6, 4) * (data(other, 6, 1) > 0) * other for other in range(size)]
        mine = inputs[rank].to_sparse(sparse_dimensions)
        (result,) = dist.all_reduce(mine, async_op=True).get_future().wait()
        same([mine.to_dense(), result.to_dense()], [sum(inputs)] * 2)
    with raises(dist.DistBackendError, "sparse tensor of rank . has another shape"):
        dist.all_reduce(torch.ones(3 + rank).to_sparse())


def test_messages(rank, size):
    left, right = (rank - 1) % size, (rank + 1) % size
    for count in (0, 3, 200000):
        outs = [gapped(torch.zeros(count)), torch.zeros(count)]
        for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, gapped(data(rank, count)), right, tag=1),
                                            dist.P2POp(dist.isend, data(rank, count), left, tag=2),
                                            dist.P2POp(dist.irecv, outs[0], left, tag=1),
                                            dist.P2POp(dist.irecv, outs[1], right, tag=2)]):
            work.wait()
        same(outs, [data(left, count), data(right, count)])
    out = torch.zeros(200000)
    if rank == 0:
        with raises(dist.DistBackendError, "timed out.* tag 3 from rank 1"):
            dist.irecv(out, 1, tag=3).wait(timedelta(milliseconds=10))
    dist.barrier()
    # The receive above has been let go of, and so takes no message. These sends are let go of too, and still arrive.
    if rank > 0:
        dist.isend(data(rank, 200000), 0, tag=3)
    for _ in range(size - 1 if rank == 0 else 0):
        source = dist.recv(out, tag=3)
        same(out, data(source, 200000))


def test_a_callback_may_wait_for_another_call(rank, size):
    def double(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    time.sleep(0.02 * rank)
    same(dist.all_reduce(torch.ones(5), async_op=True).get_future().then(double).wait(), torch.full([5], size * size * 1.0))


def test_subgroups(rank, size):
    for _ in range(2):
        members = list(range(1, size))
        group = dist.new_group(members)
        if rank in members:
            assert dist.get_backend(group) == "tutti"
            mine = torch.tensor([rank])
            dist.broadcast(mine, size - 1, group)
            assert mine.item() == size - 1
            dist.monitored_barrier(group)
            dist.destroy_process_group(group)


def test_bad_arguments(rank, size):
    for pattern, call in {
        "does not hold": lambda: dist.all_gather_single(torch.zeros(size + 1), torch.zeros(1)),
        "must have 1 for each": lambda: dist.all_gather([torch.zeros(1)], torch.zeros(1)),
        "do not share": lambda: dist.all_to_all_single(torch.zeros(size), torch.zeros(size), [2] * size, [1] * size),
        "does not fit the type": lambda: dist.all_reduce(torch.zeros(1), ReduceOp.BOR),
        "cannot be reduced": lambda: dist.all_reduce(torch.zeros(1, dtype=torch.float8_e4m3fn)),
        "root 99": lambda: dist.broadcast(torch.zeros(1), group_src=99, async_op=True),
    }.items():
        with raises((RuntimeError, TypeError, ValueError), pattern):
            call()
    dist.barrier()


def test_errors_name_the_rank(rank, size):
    for end in (blocking, waiting, by_future):
        group = dist.new_group()
        with raises(RuntimeError, "rank 1 .* called allreduce of 3 f32"):
            end(dist.all_reduce, torch.zeros(3 if rank == 1 else 2), group=group)
    hasty, patient = dist.new_group(timeout=timedelta(seconds=0.2)), dist.new_group()
    if rank != 1:
        with raises(dist.DistBackendError, "for rank 1 .* timeout"):
            dist.barrier(hasty)
        with raises(dist.DistBackendError, "for rank 1 .* timeout"):
            dist.barrier(patient, timeout=timedelta(seconds=0.1))
        with raises(dist.DistBackendError, "Ranks 1 failed to pass monitoredBarrier"):
            dist.monitored_barrier(dist.group.WORLD, timedelta(seconds=0.5), wait_all_ranks=True)
    dist.barrier()


def test_ctrl_c(rank, size):
    group = dist.new_group()
    if rank == 0:
        work = dist.barrier(group, async_op=True)
        for wait in (work.wait, lambda: (work.get_future(), work.wait()), lambda: dist.barrier(group)):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with raises(KeyboardInterrupt, ""):
                wait()
    dist.barrier()


def test_a_forked_child_is_refused(rank, size):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        with raises(dist.DistBackendError, "forked child"):
            dist.barrier()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier()


def test_beside_gloo(rank, size):
    """A subgroup of Gloo's default group is a job by itself, and so is one of each new default group."""
    for default in ("gloo", "cpu:tutti"):
        store = dist.PrefixStore(default, dist.distributed_c10d._get_default_store())
        dist.destroy_process_group()
        dist.init_process_group(default, store=store, rank=rank, world_size=size)
        group = dist.new_group([0, size - 1], backend="tutti")
        mine = torch.tensor([rank + 1])
        if rank in (0, size - 1):
            dist.all_reduce(mine, group=group)
            assert mine.item() == 1 + size
        dist.barrier()


def test_the_group_ends_and_starts_again(rank, size):
    """The second start finds the first one's keys in torchrun's store."""
    mine = gapped(torch.ones(100000))
    work = dist.all_reduce(mine, async_op=True)
    dist.destroy_process_group()
    work.wait()
    same(mine, torch.full([100000], float(size)))
    time.sleep(0.2 if rank == 0 else 0)
    dist.init_process_group("tutti")
    dist.barrier()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    dist.init_process_group("tutti")
    run_tests(globals(), dist.get_rank(), dist.get_world_size())
