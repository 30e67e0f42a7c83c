// An operation is an asynchronous call of c10d from its start to its end, and a Work is the
// program's hold on it.
//
// One party at a time *drives* an operation, which is to end its requests. A thread that waits does
// that itself, which is quickest. If the program wants a future, or lets go of the Work, the
// operation is detached: the library's thread then drives it, and a pool completes it.
#pragma once

#include <ATen/core/ivalue.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include <cmath>
#include <condition_variable>

#include "job.hpp"
#include "plan.hpp"

namespace tutti
{

class Operation : public std::enable_shared_from_this<Operation>
{
  public:
    using Future = c10::intrusive_ptr<c10::ivalue::Future>;

    Operation(std::shared_ptr<Group> group, Plan plan)
        : group_(std::move(group)), plan_(std::move(plan))
    {
    }

    const Plan &plan() const
    {
        return plan_;
    }

    // Whether a later barrier of that group has more to wait for than the library's own order
    // gives.
    bool outlasts_its_calls(const Group &group) const
    {
        return group_.get() == &group && !plan_.steps.empty() && !plan_.afterwards.empty();
    }

    // These two start it, under the caller's pass.
    void start_collectives()
    {
        for (const Plan::Step &step : plan_.steps) {
            tutti_request *request = nullptr;
            if (step.make(group_->comm(), &request) != TUTTI_OK)
                fail_to_start();
            requests_.push_back(request);
        }
        group_->job().add(shared_from_this());
    }

    // A receive without a peer takes the first message from any rank.
    void start_message(bool is_send, std::optional<int> peer, int tag)
    {
        void *data = plan_.memory.back().data_ptr();
        size_t bytes = plan_.memory.back().nbytes();
        tutti_comm *comm = group_->comm();
        tutti_request *request = nullptr;
        sender_ = peer.value_or(-1);
        is_receive_ = !is_send;
        if (is_send)
            group_->check(tutti_isend(data, bytes, TUTTI_U8, sender_, tag, comm, &request));
        else if (peer)
            group_->check(
                tutti_irecv(data, bytes, TUTTI_U8, sender_, tag, comm, &received_, &request));
        else
            group_->check(
                tutti_irecv_any(data, bytes, TUTTI_U8, &sender_, tag, comm, &received_, &request));
        requests_.push_back(request);
        group_->job().add(shared_from_this());
    }

    // It throws the operation's error. After so many seconds it throws too, and the operation goes
    // on.
    void wait(double seconds)
    {
        const auto start = std::chrono::steady_clock::now();
        while (!is_done_) {
            const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
            double left = std::max(seconds - waited.count(), 0.0);
            const std::optional<tutti_status> status = try_to_drive(left);
            if (status)
                group_->check(*status);
            else
                await_driver(left);
        }
        if (error_)
            std::rethrow_exception(error_);
    }

    bool test()
    {
        if (!is_done_)
            try_to_drive(0);
        return is_done_;
    }

    std::exception_ptr error() const
    {
        return is_done_ ? error_ : nullptr;
    }

    int sender() const
    {
        return sender_;
    }

    Future future()
    {
        test();
        std::unique_lock lock(mutex_);
        if (future_)
            return future_;
        future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
        bool is_done = is_done_;
        lock.unlock();
        if (is_done)
            complete_future();
        else if (const Job::Pass pass(group_->job()); pass)
            detach();
        return future_;
    }

    // For when the program has let go of it. A receive that nobody can see any more is cancelled,
    // or else it would take a later one's message.
    void release()
    {
        if (is_done_)
            return;
        if (const Job::Pass pass(group_->job()); pass)
            detach(is_receive_);
    }

    // The caller holds a pass, or has closed the job.
    void detach(bool cancels = false)
    {
        if (!claim())
            return;
        std::erase(requests_, nullptr);
        itself_ = shared_from_this();
        detached_ = requests_.size();
        for (tutti_request *request : std::exchange(requests_, {})) {
            if (cancels)
                tutti_cancel(request);
            tutti_when_finished(&request, note_end, this);
        }
    }

  private:
    // The steps that have been started still use the plan's memory.
    [[noreturn]] void fail_to_start()
    {
        const c10::DistBackendError error = group_->latest_error();
        error_ = std::make_exception_ptr(error);
        if (!requests_.empty())
            detach();
        throw c10::DistBackendError(error);
    }

    bool claim()
    {
        const std::lock_guard lock(mutex_);
        return !std::exchange(is_driven_, true);
    }

    void note_status(tutti_status status)
    {
        if (status != TUTTI_OK && !error_)
            error_ = std::make_exception_ptr(group_->latest_error());
    }

    // Returns nothing if another drives it, or will. Otherwise it returns TUTTI_OK once the
    // operation is done, however that has ended, or TUTTI_ERR_PENDING.
    std::optional<tutti_status> try_to_drive(double seconds)
    {
        {
            const Job::Pass pass(group_->job());
            if (!pass || !claim())
                return std::nullopt;
            for (tutti_request *&request : requests_) {
                tutti_status status = tutti_wait_for(&request, seconds);
                if (status == TUTTI_ERR_PENDING) {
                    give_up_driving();
                    return status;
                }
                note_status(status);
            }
        }
        finish();
        return TUTTI_OK;
    }

    void give_up_driving()
    {
        std::unique_lock lock(mutex_);
        is_driven_ = false;
        bool has_future = future_.defined();
        lock.unlock();
        if (has_future)
            detach();
    }

    // It returns after a moment in any case, since the driver may have given up.
    void await_driver(double seconds)
    {
        constexpr double MOMENT = 0.02;
        group_->job().refuse_forked_child();
        std::unique_lock lock(mutex_);
        if (has_finished_.wait_for(lock, std::chrono::duration<double>(std::min(seconds, MOMENT)),
                                   [this] { return is_done_.load(); }))
            return;
        lock.unlock();
        rethrow_interruption();
        TORCH_CHECK_WITH(DistBackendError, seconds > MOMENT, "tutti: the wait has timed out");
    }

    static void note_end(tutti_status status, void *context)
    {
        auto *operation = static_cast<Operation *>(context);
        operation->note_status(status);
        if (--operation->detached_ > 0)
            return;
        // The tensors may need the GIL to be freed, which the library's thread must not wait for.
        operation->group_->job().run_on_pool([operation] {
            const std::shared_ptr<Operation> last_hold = std::move(operation->itself_);
            operation->finish();
        });
    }

    void finish()
    {
        try {
            if (!error_)
                plan_.conclude();
        } catch (...) {
            error_ = std::current_exception();
        }
        group_->job().remove(this);
        std::unique_lock lock(mutex_);
        is_done_ = true;
        bool has_future = future_.defined();
        lock.unlock();
        has_finished_.notify_all();
        if (has_future)
            complete_future();
        plan_.memory.clear();
    }

    void complete_future()
    {
        if (error_)
            future_->setError(error_);
        else
            future_->markCompleted(c10::IValue(plan_.results));
    }

    std::shared_ptr<Group> group_;
    Plan plan_;
    bool is_receive_ = false;

    // These belong to the driver, and are fixed once the operation is done.
    std::vector<tutti_request *> requests_;
    size_t detached_ = 0; // of those requests, the ones whose callbacks have yet to come
    std::shared_ptr<Operation> itself_;
    std::exception_ptr error_;
    size_t received_ = 0;
    int sender_ = -1;

    std::mutex mutex_;
    std::condition_variable has_finished_;
    bool is_driven_ = false;
    std::atomic<bool> is_done_ = false;
    Future future_;
};

class Work : public c10d::Work
{
  public:
    // `timeout` is the call's own, and holds for each wait that gives none.
    Work(int rank, c10d::OpType type, std::shared_ptr<Operation> operation,
         std::chrono::milliseconds timeout, uint64_t number)
        : c10d::Work(rank, type), operation_(std::move(operation)), timeout_(timeout),
          number_(number)
    {
    }
    Work(const Work &) = delete;
    Work &operator=(const Work &) = delete;

    ~Work() override
    {
        operation_->release();
    }

    bool isCompleted() override
    {
        return operation_->test();
    }

    bool isSuccess() const override
    {
        return !operation_->error();
    }

    std::exception_ptr exception() const override
    {
        return operation_->error();
    }

    int sourceRank() const override
    {
        return operation_->sender();
    }

    Tensors result() override
    {
        TORCH_CHECK(isCompleted(), "tutti: the work has no result until it has been waited for");
        return operation_->plan().results;
    }

    bool wait(std::chrono::milliseconds timeout) override
    {
        timeout = timeout.count() > 0 ? timeout : timeout_;
        operation_->wait(timeout.count() > 0 ? seconds_in(timeout) : HUGE_VAL);
        synchronize();
        return true;
    }

    Operation::Future getFuture() override
    {
        return operation_->future();
    }

    uint64_t getSequencenumber() const override
    {
        return number_;
    }

  private:
    std::shared_ptr<Operation> operation_;
    std::chrono::milliseconds timeout_;
    uint64_t number_;
};

} // namespace tutti
