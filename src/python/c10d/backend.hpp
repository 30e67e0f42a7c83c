// c10d's Backend on a communicator.
#pragma once

#include <c10/util/ScopeExit.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "collectives.hpp"
#include "monitored_barrier.hpp"
#include "operation.hpp"

namespace tutti
{

class Backend : public c10d::Backend
{
  public:
    using WorkPointer = c10::intrusive_ptr<c10d::Work>;
    using Lists = std::vector<Tensors>;
    using Type = c10d::OpType;

    Backend(const std::shared_ptr<Group> &group, std::chrono::milliseconds timeout)
        : c10d::Backend(tutti_rank(group->comm()), tutti_size(group->comm())), group_(group),
          options_(c10::make_intrusive<Options>("tutti", timeout))
    {
        Backend::setTimeout(timeout);
    }

    const std::string getBackendName() const override
    {
        return "tutti";
    }

    c10::intrusive_ptr<Options> getBackendOptions() override
    {
        return options_;
    }

    uint64_t getSequenceNumberForGroup() override
    {
        return collectives_;
    }

    void setTimeout(std::chrono::milliseconds timeout) override
    {
        const Job::Pass pass(group_->job());
        pass.insist();
        for (tutti_comm *comm : {group_->comm(), group_->monitor()})
            group_->check(tutti_comm_set_timeout(comm, seconds_in(timeout)));
        options_->timeout = timeout;
    }

    void shutdown() override
    {
        end_job_if_world(false);
    }

    void abort() override
    {
        if (const Job::Pass pass(group_->job()); pass)
            for (tutti_comm *comm : {group_->comm(), group_->monitor()})
                tutti_comm_abort(comm, "it aborted the process group");
        end_job_if_world(true);
    }

    // As in Gloo, the outputs of earlier calls are complete once the barrier is.
    WorkPointer barrier(const c10d::BarrierOptions &options) override
    {
        auto earlier = group_->job().unfinished();
        std::erase_if(earlier,
                      [this](const auto &other) { return !other->outlasts_its_calls(*group_); });
        return run(Type::BARRIER, options, {}, [&](Planner &planner) {
            planner.barrier(earlier.empty() ? std::function<void()>() : [earlier] {
                for (const auto &other : earlier)
                    other->wait(HUGE_VAL);
            });
        });
    }

    void monitoredBarrier(const c10d::BarrierOptions &options, bool names_all) override
    {
        const Job::Pass pass(group_->job());
        pass.insist();
        MonitoredBarrier barrier(*group_, static_cast<int>(monitored_barriers_++ % INT_MAX));
        if (rank_ == 0)
            barrier.lead(options.timeout == c10d::kUnsetTimeout ? options_->timeout
                                                                : options.timeout,
                         names_all);
        else
            barrier.follow();
    }

    WorkPointer broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override
    {
        return run(Type::BROADCAST, options, tensors, [&](Planner &planner) {
            planner.broadcast(tensors, options.rootRank, options.rootTensor);
        });
    }

    WorkPointer allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override
    {
        if (!tensors.empty() && tensors[0].is_sparse())
            return allreduce_sparse(tensors, options);
        return run(Type::ALLREDUCE, options, tensors,
                   [&](Planner &planner) { planner.allreduce(tensors, options.reduceOp); });
    }

    // The ranks must learn each other's numbers of entries first, so even an asynchronous call
    // waits for them. Each rank then adds up all entries in the same order.
    WorkPointer allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override
    {
        TORCH_CHECK_VALUE(!tensors.empty() && options.reduceOp.op_ == c10d::ReduceOp::SUM,
                          "tutti: a sparse allreduce takes tensors, and the op SUM");
        const at::AutoDispatchBelowADInplaceOrView without_autograd;
        at::Tensor mine = tensors[0];
        for (size_t i = 1; i < tensors.size(); i++)
            mine = mine + tensors[i];
        mine = mine.coalesce();
        const std::vector<int64_t> entries = gather_entry_counts(mine, options);
        std::vector<int64_t> sizes = mine._values().sizes().vec();
        sizes[0] = std::accumulate(entries.begin(), entries.end(), int64_t{0});
        const at::Tensor values = at::empty(sizes, mine._values().options());
        const at::Tensor indices = at::empty({sizes[0], mine.sparse_dim()}, at::kLong);
        Planner planner(rank_, size_);
        planner.allgather_rows(indices, mine._indices().t().contiguous(), entries);
        planner.allgather_rows(values, mine._values().contiguous(), entries);
        Plan plan = planner.take(tensors);
        plan.afterwards.emplace_back([tensors, indices, values] {
            const at::Tensor sum =
                at::sparse_coo_tensor(indices.t(), values, tensors[0].sizes()).coalesce();
            for (const at::Tensor &tensor : tensors)
                tensor.copy_(sum);
        });
        return submit(Type::_ALLREDUCE_SPARSE, std::move(plan), options.asyncOp, options.timeout);
    }

    WorkPointer allreduce_coalesced(Tensors &tensors,
                                    const c10d::AllreduceCoalescedOptions &options) override
    {
        return run(Type::ALLREDUCE_COALESCED, options, tensors, [&](Planner &planner) {
            planner.allreduce_coalesced(tensors, options.reduceOp);
        });
    }

    WorkPointer reduce(Tensors &tensors, const c10d::ReduceOptions &options) override
    {
        return run(Type::REDUCE, options, tensors, [&](Planner &planner) {
            planner.reduce(only(tensors), options.reduceOp, options.rootRank);
        });
    }

    WorkPointer allgather(Lists &outputs, Tensors &inputs,
                          const c10d::AllgatherOptions &options) override
    {
        return run(Type::ALLGATHER, options, flatten(outputs),
                   [&](Planner &planner) { planner.allgather(outputs, inputs); });
    }

    WorkPointer allgather_coalesced(Lists &outputs, Tensors &inputs,
                                    const c10d::AllgatherOptions &options) override
    {
        return run(Type::ALLGATHER_COALESCED, options, flatten(outputs),
                   [&](Planner &planner) { planner.allgather_coalesced(outputs, inputs); });
    }

    WorkPointer all_gather_single(at::Tensor &output, at::Tensor &input,
                                  const c10d::AllgatherOptions &options) override
    {
        return run(Type::_ALLGATHER_BASE, options, {output},
                   [&](Planner &planner) { planner.allgather_single(output, input); });
    }

    WorkPointer all_gather_single_coalesced(Tensors &outputs, Tensors &inputs,
                                            const c10d::AllgatherOptions &options) override
    {
        return run(Type::ALLGATHER_INTO_TENSOR_COALESCED, options, outputs, [&](Planner &planner) {
            for (size_t i = 0; i < count_pairs(outputs, inputs); i++)
                planner.allgather_single(outputs[i], inputs[i]);
        });
    }

    WorkPointer gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &options) override
    {
        const Tensors all = flatten(outputs);
        return run(Type::GATHER, options, all,
                   [&](Planner &planner) { planner.gather(all, only(inputs), options.rootRank); });
    }

    WorkPointer gather_single(at::Tensor &output, at::Tensor &input,
                              const c10d::GatherOptions &options) override
    {
        return run(Type::GATHER, options, {output}, [&](Planner &planner) {
            planner.gather_single(output, input, options.rootRank);
        });
    }

    WorkPointer scatter(Tensors &outputs, Lists &inputs,
                        const c10d::ScatterOptions &options) override
    {
        return run(Type::SCATTER, options, outputs, [&](Planner &planner) {
            planner.scatter(only(outputs), flatten(inputs), options.rootRank);
        });
    }

    WorkPointer reduce_scatter(Tensors &outputs, Lists &inputs,
                               const c10d::ReduceScatterOptions &options) override
    {
        return run(Type::REDUCE_SCATTER, options, outputs, [&](Planner &planner) {
            planner.reduce_scatter(only(outputs), flatten(inputs), options.reduceOp);
        });
    }

    WorkPointer reduce_scatter_single(at::Tensor &output, at::Tensor &input,
                                      const c10d::ReduceScatterOptions &options) override
    {
        return run(Type::_REDUCE_SCATTER_BASE, options, {output}, [&](Planner &planner) {
            planner.reduce_scatter_single(output, input, options.reduceOp);
        });
    }

    WorkPointer reduce_scatter_single_coalesced(Tensors &outputs, Tensors &inputs,
                                                const c10d::ReduceScatterOptions &options) override
    {
        return run(Type::REDUCE_SCATTER_TENSOR_COALESCED, options, outputs, [&](Planner &planner) {
            for (size_t i = 0; i < count_pairs(outputs, inputs); i++)
                planner.reduce_scatter_single(outputs[i], inputs[i], options.reduceOp);
        });
    }

    WorkPointer all_to_all_single(at::Tensor &output, at::Tensor &input,
                                  std::vector<int64_t> &output_splits,
                                  std::vector<int64_t> &input_splits,
                                  const c10d::AllToAllOptions &options) override
    {
        return run(Type::ALLTOALL_BASE, options, {output}, [&](Planner &planner) {
            planner.alltoall_single(output, input, output_splits, input_splits);
        });
    }

    WorkPointer alltoall(Tensors &outputs, Tensors &inputs,
                         const c10d::AllToAllOptions &options) override
    {
        return run(Type::ALLTOALL, options, outputs,
                   [&](Planner &planner) { planner.alltoall(outputs, inputs); });
    }

    WorkPointer send(Tensors &tensors, int peer, int tag) override
    {
        return start_message(Type::SEND, only(tensors), peer, tag);
    }

    WorkPointer recv(Tensors &tensors, int peer, int tag) override
    {
        return start_message(Type::RECV, only(tensors), peer, tag);
    }

    WorkPointer recvAnysource(Tensors &tensors, int tag) override
    {
        return start_message(Type::RECVANYSOURCE, only(tensors), std::nullopt, tag);
    }

  private:
    static const at::Tensor &only(const Tensors &tensors)
    {
        TORCH_CHECK_VALUE(tensors.size() == 1, "tutti: this call takes one tensor, and not ",
                          tensors.size());
        return tensors[0];
    }

    static Tensors flatten(const Lists &lists)
    {
        Tensors all;
        for (const Tensors &list : lists)
            all.insert(all.end(), list.begin(), list.end());
        return all;
    }

    static size_t count_pairs(const Tensors &outputs, const Tensors &inputs)
    {
        TORCH_CHECK_VALUE(!inputs.empty() && outputs.size() == inputs.size(),
                          "tutti: each input needs one output");
        return inputs.size();
    }

    template <typename CallOptions, typename Describe>
    WorkPointer run(Type type, const CallOptions &options, Tensors results, Describe describe)
    {
        const at::AutoDispatchBelowADInplaceOrView without_autograd;
        Planner planner(rank_, size_);
        describe(planner);
        return submit(type, planner.take(std::move(results)), options.asyncOp, options.timeout);
    }

    // A call that the program would wait for at once is made as a blocking one, which wakes no
    // thread. As with NCCL it has no Work, unless PyTorch is to keep one for a compiled graph.
    WorkPointer submit(Type type, Plan plan, bool is_async, std::chrono::milliseconds timeout)
    {
        if (!is_async && !c10d::allow_inflight_collective_as_graph_input()) {
            in_turn([&] { make_blocking_calls(plan, timeout); });
            plan.conclude();
            return {};
        }
        auto operation = std::make_shared<Operation>(group_, std::move(plan));
        in_turn([&] { operation->start_collectives(); });
        return c10::make_intrusive<Work>(rank_, type, std::move(operation), timeout,
                                         collectives_.load());
    }

    // The library takes a communicator's collectives one at a time, and its messages at any time.
    template <typename Calls> void in_turn(Calls calls)
    {
        const Job::Pass pass(group_->job());
        pass.insist();
        TORCH_CHECK_WITH(
            DistBackendError, caller_ != std::this_thread::get_id(),
            "tutti: a signal handler cannot make a call on the group that it has interrupted");
        const std::lock_guard lock(mutex_);
        caller_ = std::this_thread::get_id();
        const auto leave = c10::make_scope_exit([this] { caller_ = std::thread::id(); });
        collectives_++;
        calls();
    }

    void make_blocking_calls(const Plan &plan, std::chrono::milliseconds timeout) const
    {
        tutti_comm *comm = group_->comm();
        bool has_own_timeout = timeout.count() > 0;
        if (has_own_timeout)
            tutti_comm_set_timeout(comm, seconds_in(timeout));
        const auto restore = c10::make_scope_exit([&] {
            if (has_own_timeout)
                tutti_comm_set_timeout(comm, seconds_in(options_->timeout));
        });
        for (const Plan::Step &step : plan.steps)
            group_->check(step.make(comm, nullptr));
    }

    WorkPointer start_message(Type type, const at::Tensor &tensor, std::optional<int> peer, int tag)
    {
        TORCH_CHECK_VALUE(peer.value_or(0) >= 0, "tutti: the group has no rank ", *peer);
        const at::AutoDispatchBelowADInplaceOrView without_autograd;
        Plan plan;
        plan.results = {tensor};
        // A message may be shorter than its receive, and then leaves the rest of the tensor as it
        // is.
        if (type == Type::SEND)
            plan.input(tensor);
        else
            plan.in_place(tensor);
        auto operation = std::make_shared<Operation>(group_, std::move(plan));
        const Job::Pass pass(group_->job());
        pass.insist();
        operation->start_message(type == Type::SEND, peer, tag);
        return c10::make_intrusive<Work>(rank_, type, std::move(operation), c10d::kUnsetTimeout,
                                         collectives_.load());
    }

    // It also checks that the ranks' tensors have one shape, which their bytes would not show.
    std::vector<int64_t> gather_entry_counts(const at::Tensor &sparse,
                                             c10d::AllreduceOptions options)
    {
        const std::string shape =
            c10::str(sparse.sizes(), sparse.sparse_dim(), sparse.scalar_type());
        const auto hash = static_cast<int64_t>(std::hash<std::string>()(shape));
        const at::Tensor mine = at::tensor({sparse._nnz(), hash}, at::kLong);
        const at::Tensor all = at::empty({size_, 2}, at::kLong);
        options.asyncOp = false;
        run(Type::_ALLGATHER_BASE, options, {},
            [&](Planner &planner) { planner.allgather_single(all, mine); });
        const auto table = all.accessor<int64_t, 2>();
        std::vector<int64_t> counts;
        for (int rank = 0; rank < size_; rank++) {
            TORCH_CHECK_WITH(DistBackendError, table[rank][1] == hash,
                             "tutti: the sparse tensor of rank ", rank,
                             " has another shape or type than that of rank ", rank_, ", which is ",
                             sparse.sizes(), " of ", sparse.scalar_type());
            counts.push_back(table[rank][0]);
        }
        return counts;
    }

    // A subgroup's communicators go with the last reference to it.
    void end_job_if_world(bool must_drop)
    {
        if (!group_->is_world() || has_ended_.exchange(true) || group_->job().is_inherited())
            return;
        const pybind11::gil_scoped_acquire gil;
        pybind11::module_::import("tutti.c10d")
            .attr("_end_job")(reinterpret_cast<uintptr_t>(group_->comm()), must_drop);
    }

    std::shared_ptr<Group> group_;
    c10::intrusive_ptr<Options> options_;
    std::atomic<uint64_t> collectives_ = 0;
    std::atomic<uint64_t> monitored_barriers_ = 0;
    std::atomic<bool> has_ended_ = false;

    std::mutex mutex_;
    std::atomic<std::thread::id> caller_; // which holds the mutex
};

} // namespace tutti
