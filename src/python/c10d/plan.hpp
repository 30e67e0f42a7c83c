// A plan is what one call of c10d comes to: calls of the library on plain memory, and the copies
// that follow them. Tensors that are plain memory themselves are not copied.
#pragma once

#include <ATen/ATen.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/SmallVector.h>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <tutti.h>

#include <functional>
#include <optional>
#include <vector>

namespace tutti
{

using Tensors = std::vector<at::Tensor>;

inline bool is_plain(const at::Tensor &tensor)
{
    TORCH_CHECK_VALUE(tensor.is_cpu() && tensor.layout() == at::kStrided,
                      "tutti: this call takes only dense tensors on the CPU");
    return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

inline char *start_of(const at::Tensor &tensor)
{
    return static_cast<char *>(tensor.data_ptr());
}

struct Plan {
    struct Step {
        tutti_call call;
        std::optional<double> factor; // it makes the op a scaled sum

        // Without `request`, the call is blocking.
        tutti_status make(tutti_comm *comm, tutti_request **request) const
        {
            tutti_call made = call;
            tutti_status status = factor ? tutti_op_create_scaled_sum(*factor, &made.op) : TUTTI_OK;
            if (status != TUTTI_OK)
                return status;
            status =
                request ? tutti_icollective(&made, comm, request) : tutti_collective(&made, comm);
            if (factor)
                tutti_op_free(made.op);
            return status;
        }
    };

    c10::SmallVector<Step, 1> steps;
    Tensors results;
    // These keep alive what the steps point to.
    c10::SmallVector<at::Tensor, 2> memory;
    std::vector<std::vector<size_t>> counts;
    std::vector<std::function<void()>> afterwards;

    // For when all steps have ended well. As any collective, the copies are hidden from autograd.
    void conclude() const
    {
        const at::AutoDispatchBelowADInplaceOrView without_autograd;
        for (const auto &task : afterwards)
            task();
    }

    at::Tensor keep(at::Tensor tensor)
    {
        return memory.emplace_back(std::move(tensor));
    }

    const size_t *keep(std::vector<size_t> list)
    {
        return counts.emplace_back(std::move(list)).data();
    }

    at::Tensor room_for(const at::Tensor &like, at::IntArrayRef sizes)
    {
        return keep(at::empty(sizes, like.options()));
    }

    at::Tensor copy_of(const at::Tensor &tensor)
    {
        return room_for(tensor, tensor.sizes()).copy_(tensor);
    }

    void copy_afterwards(const at::Tensor &to, const at::Tensor &from)
    {
        if (!to.is_same(from))
            afterwards.emplace_back([to, from] { to.copy_(from.view(to.sizes())); });
    }

    // These three return plain memory that stands for a tensor which is read, written, or both.
    at::Tensor input(const at::Tensor &tensor)
    {
        return is_plain(tensor) ? keep(tensor) : copy_of(tensor);
    }

    at::Tensor output(const at::Tensor &tensor)
    {
        at::Tensor plain = is_plain(tensor) ? keep(tensor) : room_for(tensor, tensor.sizes());
        copy_afterwards(tensor, plain);
        return plain;
    }

    at::Tensor in_place(const at::Tensor &tensor)
    {
        at::Tensor plain = input(tensor);
        copy_afterwards(tensor, plain);
        return plain;
    }

    // The library works in place only where one buffer is the rank's own block of the other, which
    // `own_offset` then leads to. Any other input that overlaps the output is copied first.
    at::Tensor input_beside(const at::Tensor &tensor, const at::Tensor &out,
                            std::optional<ptrdiff_t> own_offset = std::nullopt)
    {
        at::Tensor in = input(tensor);
        bool overlaps = start_of(in) < start_of(out) + out.nbytes() &&
                        start_of(out) < start_of(in) + in.nbytes();
        return overlaps && start_of(in) - start_of(out) != own_offset ? copy_of(in) : in;
    }

    // These two give one buffer for a list of tensors of one type, which is read or written.
    at::Tensor joined_input(const Tensors &tensors)
    {
        at::Tensor all = room_for_all(tensors);
        for_each_part(tensors, all, [](const auto &tensor, const auto &part) {
            part.view(tensor.sizes()).copy_(tensor);
        });
        return all;
    }

    at::Tensor joined_output(const Tensors &tensors)
    {
        at::Tensor all = room_for_all(tensors);
        split_afterwards(tensors, all);
        return all;
    }

    void split_afterwards(const Tensors &tensors, const at::Tensor &all)
    {
        for_each_part(tensors, all, [this](const auto &tensor, const auto &part) {
            copy_afterwards(tensor, part);
        });
    }

    Step &add(tutti_collective_kind kind, tutti_buffer in, tutti_buffer out, int64_t root = 0)
    {
        // A root beyond the range of an int must not wrap into that of the ranks.
        int rank = static_cast<int>(std::clamp<int64_t>(root, -1, INT_MAX));
        return steps.emplace_back(Step{{sizeof(tutti_call), kind, rank, 0, 0, in, out}, {}});
    }

  private:
    at::Tensor room_for_all(const Tensors &tensors)
    {
        TORCH_CHECK_VALUE(!tensors.empty(), "tutti: the list of tensors is empty");
        int64_t elements = 0;
        for (const at::Tensor &tensor : tensors) {
            is_plain(tensor);
            TORCH_CHECK_VALUE(tensor.dtype() == tensors[0].dtype(),
                              "tutti: the tensors of a list must have one type");
            elements += tensor.numel();
        }
        return room_for(tensors[0], {elements});
    }

    template <typename Visit>
    static void for_each_part(const Tensors &tensors, const at::Tensor &all, Visit visit)
    {
        int64_t start = 0;
        for (const at::Tensor &tensor : tensors) {
            visit(tensor, all.narrow(0, start, tensor.numel()));
            start += tensor.numel();
        }
    }
};

// These describe plain memory as so many equal blocks of bytes, and as blocks of the given sizes.
inline tutti_buffer bytes_of(const at::Tensor &plain, int blocks = 1)
{
    return {plain.data_ptr(), plain.nbytes() / static_cast<size_t>(blocks),
            TUTTI_U8,         nullptr,
            nullptr,          nullptr};
}

inline tutti_buffer bytes_of(const at::Tensor &plain, const size_t *counts)
{
    return {plain.data_ptr(), 0, TUTTI_U8, counts, nullptr, nullptr};
}

inline tutti_type type_of(const at::Tensor &tensor)
{
    switch (tensor.scalar_type()) {
    case at::kBool:
        return TUTTI_BOOL;
    case at::kChar:
        return TUTTI_I8;
    case at::kByte:
        return TUTTI_U8;
    case at::kShort:
        return TUTTI_I16;
    case at::kUInt16:
        return TUTTI_U16;
    case at::kInt:
        return TUTTI_I32;
    case at::kUInt32:
        return TUTTI_U32;
    case at::kLong:
        return TUTTI_I64;
    case at::kUInt64:
        return TUTTI_U64;
    case at::kHalf:
        return TUTTI_F16;
    case at::kBFloat16:
        return TUTTI_BF16;
    case at::kFloat:
        return TUTTI_F32;
    case at::kDouble:
        return TUTTI_F64;
    case at::kComplexFloat:
        return TUTTI_COMPLEX_F32;
    case at::kComplexDouble:
        return TUTTI_COMPLEX_F64;
    default:
        TORCH_CHECK_TYPE(false, "tutti: tensors of ", tensor.scalar_type(), " cannot be reduced");
    }
}

inline tutti_buffer operands_of(const at::Tensor &plain, int blocks = 1)
{
    return {plain.data_ptr(), static_cast<size_t>(plain.numel() / blocks),
            type_of(plain),   nullptr,
            nullptr,          nullptr};
}

inline void set_op(Plan::Step &step, const c10d::ReduceOp &op)
{
    // These are in the order of c10d's RedOpType.
    static constexpr std::array ops{TUTTI_SUM,  TUTTI_AVG, TUTTI_PROD, TUTTI_MIN, TUTTI_MAX,
                                    TUTTI_BAND, TUTTI_BOR, TUTTI_BXOR, TUTTI_SUM};
    TORCH_CHECK_VALUE(op.op_ < ops.size(), "tutti: that is no reduction");
    step.call.op = ops[op.op_];
    if (op.op_ != c10d::ReduceOp::PREMUL_SUM)
        return;
    const auto *given = static_cast<const c10d::PreMulSumSupplement *>(op.supplement_.get());
    TORCH_CHECK_VALUE(given, "tutti: PREMUL_SUM needs its factor");
    step.factor =
        given->tensor_factor.defined() ? given->tensor_factor.item<double>() : given->double_factor;
}

} // namespace tutti
