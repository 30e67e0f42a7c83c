// A barrier in which rank 0 hears from every rank, and tells them all which have not come. Programs
// match the words of Gloo's errors, so these begin with the same.
#pragma once

#include <c10/util/StringUtil.h>

#include <array>

#include "job.hpp"

namespace tutti
{

class MonitoredBarrier
{
  public:
    // Each barrier has its own tag, so a rank that comes too late for one cannot pass for the next.
    MonitoredBarrier(const Group &group, int tag)
        : group_(group), comm_(group.monitor()), tag_(tag),
          requests_(static_cast<size_t>(tutti_size(comm_)))
    {
    }
    MonitoredBarrier(const MonitoredBarrier &) = delete;
    MonitoredBarrier &operator=(const MonitoredBarrier &) = delete;

    ~MonitoredBarrier()
    {
        for (tutti_request *&request : requests_) {
            tutti_cancel(request);
            tutti_wait(&request);
        }
    }

    void lead(std::chrono::milliseconds timeout, bool names_all)
    {
        for (int rank = 1; rank < tutti_size(comm_); rank++)
            group_.check(
                tutti_irecv(nullptr, 0, TUTTI_U8, rank, tag_, comm_, nullptr, &request_from(rank)));
        const auto deadline = std::chrono::steady_clock::now() + timeout;
        std::vector<int> missing;
        for (int rank = 1; rank < tutti_size(comm_); rank++)
            if (!comes_by(rank, deadline))
                missing.push_back(rank);
        const std::string verdict = judge(missing, timeout, names_all);
        for (int rank = 1; rank < tutti_size(comm_); rank++)
            tutti_send(verdict.data(), std::min(verdict.size(), verdict_.size()), TUTTI_U8, rank,
                       tag_, comm_);
        rethrow_interruption();
        TORCH_CHECK_WITH(DistBackendError, missing.empty(), verdict);
    }

    void follow()
    {
        tutti_status status = tutti_send(nullptr, 0, TUTTI_U8, 0, tag_, comm_);
        if (status == TUTTI_OK)
            status = tutti_irecv(verdict_.data(), verdict_.size(), TUTTI_U8, 0, tag_, comm_,
                                 &length_, &request_from(0));
        if (status == TUTTI_OK)
            status = tutti_wait(&request_from(0));
        if (status == TUTTI_OK && length_ == 0)
            return;
        const std::string cause =
            status == TUTTI_OK ? std::string(verdict_.data(), length_) : tutti_last_error();
        rethrow_interruption();
        TORCH_CHECK_WITH(
            DistBackendError, false, "Rank ", tutti_rank(comm_),
            " successfully reached monitoredBarrier, but received errors while waiting "
            "for send/recv from rank 0: ",
            cause);
    }

  private:
    tutti_request *&request_from(int rank)
    {
        return requests_[static_cast<size_t>(rank)];
    }

    bool comes_by(int rank, std::chrono::steady_clock::time_point deadline)
    {
        const std::chrono::duration<double> left = deadline - std::chrono::steady_clock::now();
        tutti_status status = tutti_wait_for(&request_from(rank), std::max(left.count(), 0.0));
        if (status == TUTTI_OK)
            return true;
        if (status != TUTTI_ERR_PENDING && cause_.empty())
            cause_ = c10::str(": ", tutti_last_error());
        rethrow_interruption();
        return false;
    }

    // It is empty if all have come.
    std::string judge(std::vector<int> missing, std::chrono::milliseconds timeout,
                      bool names_all) const
    {
        if (missing.empty())
            return "";
        missing.resize(names_all ? missing.size() : 1);
        return c10::str(timeout.count() == 0 ? "Rank 0 timed out in monitoredBarrier. " : "",
                        names_all ? "Ranks " : "Rank ", c10::Join(", ", missing),
                        " failed to pass monitoredBarrier in ", timeout.count(), " ms", cause_);
    }

    const Group &group_;
    tutti_comm *comm_;
    int tag_;
    std::vector<tutti_request *> requests_; // by the rank that they receive from
    std::string cause_;
    std::array<char, 1024> verdict_{};
    size_t length_ = 0;
};

} // namespace tutti
