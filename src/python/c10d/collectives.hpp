// The plan for each of c10d's collectives. Where Gloo takes several tensors for one rank, so do
// these.
#pragma once

#include "plan.hpp"

namespace tutti
{

class Planner
{
  public:
    Planner(int rank, int size) : rank_(rank), size_(size)
    {
    }

    Plan take(Tensors results)
    {
        plan_.results = std::move(results);
        return std::move(plan_);
    }

    void barrier(std::function<void()> afterwards)
    {
        plan_.add(TUTTI_BARRIER, {}, {});
        if (afterwards)
            plan_.afterwards.push_back(std::move(afterwards));
    }

    void broadcast(const Tensors &tensors, int64_t root, int64_t root_tensor)
    {
        check_alike(tensors);
        TORCH_CHECK_VALUE(root_tensor >= 0 && root_tensor < std::ssize(tensors),
                          "tutti: the list has no tensor ", root_tensor);
        const at::Tensor &tensor = tensors[static_cast<size_t>(root_tensor)];
        const at::Tensor data = root == rank_ ? plan_.input(tensor) : plan_.output(tensor);
        plan_.add(TUTTI_BCAST, {}, bytes_of(data), root);
        for (const at::Tensor &other : tensors)
            if (!other.is_same(tensor))
                plan_.copy_afterwards(other, data);
    }

    void allreduce(const Tensors &tensors, const c10d::ReduceOp &op)
    {
        check_alike(tensors);
        const at::Tensor data =
            tensors.size() == 1 ? plan_.input(tensors[0]) : plan_.keep(reduce_locally(tensors, op));
        set_op(plan_.add(TUTTI_ALLREDUCE, operands_of(data), operands_of(data)), op);
        for (const at::Tensor &tensor : tensors)
            plan_.copy_afterwards(tensor, data);
    }

    void allreduce_coalesced(const Tensors &tensors, const c10d::ReduceOp &op)
    {
        if (tensors.size() == 1) {
            allreduce(tensors, op);
            return;
        }
        const at::Tensor all = plan_.joined_input(tensors);
        set_op(plan_.add(TUTTI_ALLREDUCE, operands_of(all), operands_of(all)), op);
        plan_.split_afterwards(tensors, all);
    }

    void reduce(const at::Tensor &tensor, const c10d::ReduceOp &op, int64_t root)
    {
        const at::Tensor data = root == rank_ ? plan_.in_place(tensor) : plan_.input(tensor);
        set_op(plan_.add(TUTTI_REDUCE, operands_of(data), operands_of(data), root), op);
    }

    // Each list of outputs gets all ranks' inputs, in the order of the ranks.
    void allgather(const std::vector<Tensors> &outputs, const Tensors &inputs)
    {
        TORCH_CHECK_VALUE(!inputs.empty() && outputs.size() == inputs.size(),
                          "tutti: each input needs one list of outputs");
        const at::Tensor mine =
            inputs.size() == 1 ? plan_.input(inputs[0]) : plan_.joined_input(inputs);
        const at::Tensor all = plan_.joined_output(outputs[0]);
        gather_unevenly(mine, all, count_bytes(outputs[0], inputs.size()));
        for (size_t i = 1; i < outputs.size(); i++)
            plan_.split_afterwards(outputs[i], all);
    }

    // Here the list outputs[r] gets the inputs of rank r.
    void allgather_coalesced(const std::vector<Tensors> &outputs, const Tensors &inputs)
    {
        Tensors flat;
        for (const Tensors &list : outputs) {
            TORCH_CHECK_VALUE(list.size() == inputs.size(),
                              "tutti: each rank needs an output for each input");
            flat.insert(flat.end(), list.begin(), list.end());
        }
        gather_unevenly(plan_.joined_input(inputs), plan_.joined_output(flat),
                        count_bytes(flat, inputs.size()));
    }

    void allgather_single(const at::Tensor &output, const at::Tensor &input)
    {
        check_blocks(output, input);
        const at::Tensor all = plan_.output(output);
        const at::Tensor mine = plan_.input_beside(input, all, own_offset(input));
        plan_.add(TUTTI_ALLGATHER, bytes_of(mine), bytes_of(all, size_));
    }

    void gather(const Tensors &outputs, const at::Tensor &input, int64_t root)
    {
        tutti_buffer all{};
        if (root == rank_) {
            check_list(outputs, input);
            all = bytes_of(plan_.joined_output(outputs), size_);
        }
        plan_.add(TUTTI_GATHER, bytes_of(plan_.input(input)), all, root);
    }

    void gather_single(const at::Tensor &output, const at::Tensor &input, int64_t root)
    {
        if (root != rank_) {
            gather({}, input, root);
            return;
        }
        check_blocks(output, input);
        const at::Tensor all = plan_.output(output);
        const at::Tensor mine = plan_.input_beside(input, all, own_offset(input));
        plan_.add(TUTTI_GATHER, bytes_of(mine), bytes_of(all, size_), root);
    }

    void scatter(const at::Tensor &output, const Tensors &inputs, int64_t root)
    {
        tutti_buffer all{};
        if (root == rank_) {
            check_list(inputs, output);
            all = bytes_of(plan_.joined_input(inputs), size_);
        }
        plan_.add(TUTTI_SCATTER, all, bytes_of(plan_.output(output)), root);
    }

    void reduce_scatter(const at::Tensor &output, const Tensors &inputs, const c10d::ReduceOp &op)
    {
        std::vector<size_t> counts = count_bytes(inputs, 1);
        check_same(inputs[static_cast<size_t>(rank_)], output);
        for (size_t &count : counts)
            count /= output.itemsize();
        tutti_buffer all = operands_of(plan_.joined_input(inputs));
        all.counts = plan_.keep(std::move(counts));
        set_op(plan_.add(TUTTI_REDUCE_SCATTER, all, operands_of(plan_.output(output))), op);
    }

    void reduce_scatter_single(const at::Tensor &output, const at::Tensor &input,
                               const c10d::ReduceOp &op)
    {
        check_blocks(input, output);
        const at::Tensor mine = plan_.output(output);
        const at::Tensor all = plan_.input_beside(input, mine, -own_offset(output));
        set_op(plan_.add(TUTTI_REDUCE_SCATTER_BLOCK, operands_of(all, size_), operands_of(mine)),
               op);
    }

    // Ranks may differ in whether they give splits, so all make the call that allows them.
    void alltoall_single(const at::Tensor &output, const at::Tensor &input,
                         const std::vector<int64_t> &output_splits,
                         const std::vector<int64_t> &input_splits)
    {
        check_type(output, input);
        const at::Tensor out = plan_.output(output);
        const at::Tensor in = plan_.input_beside(input, out);
        plan_.add(TUTTI_ALLTOALLV, bytes_of(in, plan_.keep(split_rows(in, input_splits))),
                  bytes_of(out, plan_.keep(split_rows(out, output_splits))));
    }

    void alltoall(const Tensors &outputs, const Tensors &inputs)
    {
        const size_t *in_counts = plan_.keep(count_bytes(inputs, 1));
        const size_t *out_counts = plan_.keep(count_bytes(outputs, 1));
        check_type(outputs[0], inputs[0]);
        plan_.add(TUTTI_ALLTOALLV, bytes_of(plan_.joined_input(inputs), in_counts),
                  bytes_of(plan_.joined_output(outputs), out_counts));
    }

    // `rows` says how many of the rows of `all` come from each rank. Both tensors are plain.
    void allgather_rows(const at::Tensor &all, const at::Tensor &mine,
                        const std::vector<int64_t> &rows)
    {
        gather_unevenly(plan_.keep(mine), plan_.keep(all), split_rows(all, rows));
    }

  private:
    static void check_type(const at::Tensor &a, const at::Tensor &b)
    {
        TORCH_CHECK_VALUE(a.dtype() == b.dtype(), "tutti: one tensor has the type ", a.dtype(),
                          ", and another ", b.dtype());
    }

    static void check_same(const at::Tensor &a, const at::Tensor &b)
    {
        check_type(a, b);
        TORCH_CHECK_VALUE(a.numel() == b.numel(), "tutti: one tensor has ", a.numel(),
                          " elements, and another ", b.numel());
    }

    static void check_alike(const Tensors &tensors)
    {
        TORCH_CHECK_VALUE(!tensors.empty(), "tutti: the list of tensors is empty");
        for (const at::Tensor &tensor : tensors)
            check_same(tensor, tensors[0]);
    }

    void check_blocks(const at::Tensor &all, const at::Tensor &one) const
    {
        check_type(all, one);
        TORCH_CHECK_VALUE(all.numel() == one.numel() * size_, "tutti: a tensor of ", all.numel(),
                          " elements does not hold ", size_, " blocks of ", one.numel());
    }

    void check_length(const Tensors &list, size_t each) const
    {
        TORCH_CHECK_VALUE(list.size() == each * static_cast<size_t>(size_), "tutti: the list has ",
                          list.size(), " tensors, and must have ", each, " for each of ", size_,
                          " ranks");
    }

    void check_list(const Tensors &list, const at::Tensor &one) const
    {
        check_length(list, 1);
        for (const at::Tensor &tensor : list)
            check_same(tensor, one);
    }

    ptrdiff_t own_offset(const at::Tensor &block) const
    {
        return rank_ * static_cast<ptrdiff_t>(block.nbytes());
    }

    // Gives each rank's bytes in a list that has so many tensors for each.
    std::vector<size_t> count_bytes(const Tensors &list, size_t each) const
    {
        check_length(list, each);
        std::vector<size_t> counts(static_cast<size_t>(size_));
        for (size_t i = 0; i < list.size(); i++)
            counts[i / each] += list[i].nbytes();
        return counts;
    }

    // Gives each rank's bytes in a tensor whose rows are split so. Without splits, all get as many.
    std::vector<size_t> split_rows(const at::Tensor &tensor, std::vector<int64_t> splits) const
    {
        int64_t rows = tensor.dim() > 0 ? tensor.size(0) : 1;
        if (splits.empty())
            splits.assign(static_cast<size_t>(size_), rows / size_);
        size_t row_bytes = rows > 0 ? tensor.nbytes() / static_cast<size_t>(rows) : 0;
        std::vector<size_t> counts;
        int64_t left = rows;
        for (int64_t split : splits) {
            left = split >= 0 && split <= left ? left - split : -1;
            counts.push_back(static_cast<size_t>(split) * row_bytes);
        }
        TORCH_CHECK_VALUE(left == 0 && std::ssize(splits) == size_, "tutti: the splits ",
                          at::IntArrayRef(splits), " do not share ", rows, " rows among ", size_,
                          " ranks");
        return counts;
    }

    void gather_unevenly(const at::Tensor &mine, const at::Tensor &all, std::vector<size_t> counts)
    {
        check_type(all, mine);
        if (std::ranges::count(counts, mine.nbytes()) == size_)
            plan_.add(TUTTI_ALLGATHER, bytes_of(mine), bytes_of(all, size_));
        else
            plan_.add(TUTTI_ALLGATHERV, bytes_of(mine),
                      bytes_of(all, plan_.keep(std::move(counts))));
    }

    static at::Tensor reduce_locally(const Tensors &tensors, const c10d::ReduceOp &op)
    {
        at::Tensor result = tensors[0].clone(at::MemoryFormat::Contiguous);
        for (size_t i = 1; i < tensors.size(); i++)
            combine(result, tensors[i].reshape(result.sizes()), op);
        return op.op_ == c10d::ReduceOp::AVG ? result.div_(std::ssize(tensors)) : result;
    }

    static void combine(const at::Tensor &result, const at::Tensor &other, const c10d::ReduceOp &op)
    {
        switch (op.op_) {
        case c10d::ReduceOp::PRODUCT:
            result.mul_(other);
            break;
        case c10d::ReduceOp::MIN:
            result.copy_(result.minimum(other));
            break;
        case c10d::ReduceOp::MAX:
            result.copy_(result.maximum(other));
            break;
        case c10d::ReduceOp::BAND:
            result.bitwise_and_(other);
            break;
        case c10d::ReduceOp::BOR:
            result.bitwise_or_(other);
            break;
        case c10d::ReduceOp::BXOR:
            result.bitwise_xor_(other);
            break;
        default:
            result.add_(other);
        }
    }

    int rank_;
    int size_;
    Plan plan_;
};

} // namespace tutti
