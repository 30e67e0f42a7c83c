"""`import tutti` on 3 ranks or more. Every rank can make every other's input, so NumPy gives the reference."""

import array
import gc
import os
import signal
import threading
import time
import tracemalloc
import weakref

import numpy as np
import tutti
from runner import raises, run_tests

OPS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum, "band": np.bitwise_and,
       "bor": np.bitwise_or, "bxor": np.bitwise_xor, "land": np.logical_and, "lor": np.logical_or,
       "lxor": np.logical_xor}


def data(rank, count, dtype="i4", salt=0):
    return np.random.default_rng([rank, count, salt]).integers(0, 3, count).astype(dtype)


def same(got, wanted):
    np.testing.assert_array_equal(got, wanted)


def both_forms(comm):
    """Yields the blocking calls and the non-blocking ones, each with the function that ends one."""
    yield comm, lambda nothing: None
    yield comm.start, tutti.Request.wait


def test_every_type_and_op(world):
    for dtype in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "q", "f2", "f4", "f8", "c8", "c16"]:
        inputs = np.stack([data(rank, 50, dtype) for rank in range(world.size)])
        for name in list(OPS)[:{"c": 2, "f": 4}.get(inputs.dtype.kind, len(OPS))]:
            mine = inputs[world.rank].copy()
            world.allreduce(mine, op=name)
            same(mine, OPS[name].reduce(inputs).astype(dtype))


def test_reductions(world):
    rank, size = world.rank, world.size
    for count in (0, 5, 40000):
        inputs = np.stack([data(other, count * size, "f8") for other in range(size)])
        mine, out = inputs[rank], np.full(count * size, -1.0)
        for calls, end in both_forms(world):
            end(calls.barrier())
            end(calls.allreduce(mine, out, op="avg"))
            same(out, inputs.sum(0) / size)
            end(calls.allreduce(mine, out, scale=rank + 0.5))
            same(out, (np.arange(size) + 0.5) @ inputs)
            end(calls.scan(mine, out))
            same(out, inputs[:rank + 1].sum(0))
            end(calls.exscan(mine, out, op="max"))
            same(out, inputs[:max(rank, 1)].max(0))
            end(calls.reduce(mine, out if rank == 1 else None, root=1))
            same(out, inputs.sum(0) if rank == 1 else inputs[:max(rank, 1)].max(0))
            end(calls.reduce_scatter(mine, out[:count]))
            same(out[:count], inputs.sum(0).reshape(size, count)[rank])
            counts = [0, 2 * count] + [count] * (size - 2)
            end(calls.reduce_scatter(mine, out[:counts[rank]], counts=counts))
            same(out[:counts[rank]], np.split(inputs.sum(0), np.cumsum(counts))[rank])


def test_even_moves(world):
    rank, size = world.rank, world.size
    inputs = np.stack([data(other, 7 * size).reshape(size, 7) for other in range(size)])
    for calls, end in both_forms(world):
        out = np.zeros((size, 7), "i4")
        end(calls.alltoall(inputs[rank], out))
        same(out, inputs[:, rank])
        end(calls.bcast(out, root=2))
        same(out, inputs[:, 2])
        out[rank] = inputs[rank, 0]
        end(calls.allgather(out[rank], out))
        same(out, inputs[:, 0])
        end(calls.gather(inputs[rank, 1], out if rank == 1 else None, root=1))
        same(out, inputs[:, int(rank == 1)])
        end(calls.scatter(inputs[2] if rank == 2 else None, out[0], root=2))
        same(out[0], inputs[2, rank])


def test_uneven_moves(world):
    rank, ranks = world.rank, range(world.size)
    blocks = [[data(source, source + 2 * target) for target in ranks] for source in ranks]
    sent, wanted = blocks[rank], [blocks[source][rank] for source in ranks]
    counts = list(ranks)
    backwards = [sum(counts[other + 1:]) for other in ranks]
    for calls, end in both_forms(world):
        out = np.zeros(sum(counts), "i4")
        end(calls.allgatherv(sent[0], out, counts=counts, offsets=backwards))
        same(out, np.concatenate([blocks[source][0] for source in reversed(ranks)]))
        end(calls.gatherv(sent[0], out, counts=np.array(counts)) if rank == 0 else calls.gatherv(sent[0]))
        mine = np.zeros(rank, "i4")
        end(calls.scatterv(out, mine, counts=counts) if rank == 0 else calls.scatterv(None, mine))
        same(mine, sent[0])
        out = np.zeros(sum(map(len, wanted)), "i4")
        end(calls.alltoallv(np.concatenate(sent), out, counts=list(map(len, sent)), out_counts=list(map(len, wanted))))
        same(out, np.concatenate(wanted))
        outs = [np.zeros_like(block) for block in wanted]
        end(calls.alltoallw(sent, outs))
        same(np.concatenate(outs), np.concatenate(wanted))


def test_neighbors(world):
    rank = world.rank
    left, right = (rank - 1) % world.size, (rank + 1) % world.size
    ring, chain = world.dup(), world.dup()
    ring.set_grid([world.size], [True])
    chain.set_graph([left], [right])
    out = np.zeros(2, "i8")
    ring.neighbor_allgather(np.array([rank]), out)
    same(out, [left, right])
    ring.start.neighbor_alltoall(np.array([rank, 100 + rank]), out).wait()
    same(out, [100 + left, right])
    ring.neighbor_allgatherv(np.array([rank]), out, counts=[1, 1], offsets=[1, 0])
    same(out, [right, left])
    out = np.zeros(left + 1, "i8")
    chain.neighbor_alltoallv(np.full(rank + 1, 7), out, counts=[rank + 1], out_counts=[left + 1])
    same(out, [7] * (left + 1))
    text = bytearray(left + 1)
    chain.neighbor_alltoallw([b"x" * (rank + 1)], [text])
    assert text == b"x" * (left + 1)


def test_other_buffers_and_no_copy(world):
    numbers = array.array("d", [world.rank])
    world.allreduce(numbers)
    assert numbers[0] == sum(range(world.size))
    records = np.array([(world.rank, b"ab")], [("Origin", "i4"), ("tag", "S2")])
    world.bcast(records, 1)
    assert records.tolist() == [(1, b"ab")]
    large = np.ones(1 << 20)
    tracemalloc.start()
    world.allreduce(large)
    assert tracemalloc.get_traced_memory()[1] < large.nbytes / 10
    tracemalloc.stop()
    same(large, world.size)


def test_bad_arguments(world):
    size = world.size
    square = np.zeros((size, size))
    for pattern, call in {
        "not C-contiguous": lambda: world.allreduce(square.T),
        "read-only": lambda: world.allreduce(b"abc"),
        "Python objects": lambda: world.bcast(np.array([None])),
        "cannot be reduced": lambda: world.allreduce(square.astype(">f8")),
        "and must have": lambda: world.allreduce(square, square.astype("f4")),
        "equal blocks": lambda: world.alltoall(np.zeros(size + 1), square),
        "reach": lambda: world.allgatherv(square[0], square, counts=[size] * size, offsets=[size * size] * size),
        "negative": lambda: world.allgatherv(square[0], square, counts=[-1] * size),
        "sends itself 8 bytes": lambda: world.allgather(np.zeros(1), square),
        "is no op": lambda: world.allreduce(square, op="total"),
        "does not fit the type": lambda: world.allreduce(square, op="bxor"),
        "root 99": lambda: world.bcast(square, 99),
        "needs a rank": lambda: tutti.init(size=2),
    }.items():
        with raises(ValueError, pattern):
            call()
    with raises(tutti.StartError, "did you mean TUTTI_TIMEOUT"):
        tutti.init(rank=0, size=1, settings={"timeuot": 3})
    world.barrier()


def test_messages_and_requests(world):
    if world.rank > 0:
        world.recv(bytearray(), 0)
        world.send(bytes([world.rank]) * world.rank, 0, tag=world.rank)
        return
    boxes = [bytearray(9) for _ in range(world.size)]
    requests = [world.irecv(box, tag=tag) for tag, box in enumerate(boxes)]
    with raises(TimeoutError, "tag 0 from any rank"):
        tutti.waitany(requests, timeout=0.01)
    for rank in reversed(range(1, world.size)):
        assert not requests[rank].test()
        world.send(b"", rank)
        assert tutti.waitany(requests[:rank + 1]) == rank
        assert requests[rank].result() == (rank, rank) and boxes[rank][:rank] == bytes([rank]) * rank
    requests[0].cancel()
    with raises(tutti.CancelledError, "tag 0"):
        tutti.waitall(requests)


def test_a_request_holds_its_buffer(world):
    values = np.ones(100000)
    alive = weakref.ref(values)
    request = world.start.allreduce(values)
    del values
    gc.collect()
    assert alive() is not None
    request.wait()
    assert alive() is None


def test_the_gil_is_released(world):
    """The others enter the barrier only after a thread of rank 0 has run while rank 0 is in it."""
    side = world.dup()
    if world.rank == 0:
        threading.Timer(0.1, lambda: side.bcast(b"!")).start()
    else:
        side.bcast(bytearray(1))
    world.barrier()


def test_communicators_and_their_errors(world):
    part = world.split(None if world.rank == 1 else 0, -world.rank)
    assert (part is None) if world.rank == 1 else (part.size == world.size - 1)
    assert world.split_node().size <= world.size
    broken = world.dup()
    with raises(tutti.MismatchError, r"rank 0 .* called allreduce of 1 f64"):
        broken.allreduce(np.zeros(2 if world.rank else 1))
    assert broken.shrink().size == world.size
    broken.free()
    with raises(tutti.ArgumentError, "has been freed"):
        broken.barrier()
    hasty = world.dup()
    hasty.set_timeout(0.1)
    if world.rank == 0:
        with raises(tutti.TimedOutError, "for rank"):
            hasty.barrier()
    world.barrier()


def test_ctrl_c(world):
    comm = world.dup()
    if world.rank == 0:
        for wait in (lambda: comm.recv(bytearray(1), 1), comm.barrier):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with raises(KeyboardInterrupt, ""):
                wait()
    world.barrier()
    with raises(tutti.AbortedError, "rank 0 .* it was interrupted"):
        comm.barrier()


def test_a_job_is_dropped_and_another_starts(world):
    def allgather(record):
        records = bytearray(len(record) * world.size)
        world.allgather(record, records)
        return bytes(records)

    with raises((ZeroDivisionError, tutti.AbortedError, tutti.LostError), "by zero|rank 0"), \
            tutti.init(rank=world.rank, size=world.size, allgather=allgather) as job:
        job.allreduce(np.array([1 / world.rank]))
    with raises(tutti.ArgumentError, "the job has ended"):
        job.barrier()
    with tutti.init(rank=world.rank, size=world.size, address="localhost:29611", settings={"transports": "tcp"}) as job:
        assert job.transport_to((job.rank + 1) % job.size) == "tcp"


def test_the_last_call_outlives_ranks_that_exit(world):
    """Nothing finalizes the job but the interpreter's exit, which the others reach long before rank 1 has called."""
    time.sleep(0.6 if world.rank == 1 else 0)
    total = np.ones(1)
    world.reduce(total)
    assert total[0] == (world.size if world.rank == 0 else 1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    run_tests(globals(), tutti.init())
