// What the process groups of one job share, and what each has of its own. The job itself belongs to
// the Python package, which starts and ends it.
#pragma once

#include <c10/core/thread_pool.h>
#include <c10/util/Exception.h>
#include <pthread.h>
#include <pybind11/pybind11.h>
#include <tutti.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace tutti
{

class Operation;

inline double seconds_in(std::chrono::milliseconds duration)
{
    return std::chrono::duration<double>(duration).count();
}

// Returns the number of forks that have led to this process. Asking for its id is a system call.
inline int count_forks()
{
    static int forks = 0;
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forks++; });
    return forks;
}

class Job
{
  public:
    // Every call into the library is made under a pass, which keeps the job from ending meanwhile.
    class Pass
    {
      public:
        explicit Pass(Job &job) : job_(job)
        {
            job_.passes_++;
            is_valid_ = !job_.is_closed_ && !job_.is_inherited();
        }
        Pass(const Pass &) = delete;
        Pass &operator=(const Pass &) = delete;
        ~Pass()
        {
            job_.passes_--;
        }

        explicit operator bool() const
        {
            return is_valid_;
        }

        void insist() const
        {
            job_.refuse_forked_child();
            TORCH_CHECK_WITH(DistBackendError, is_valid_,
                             "tutti: the process group has been destroyed");
        }

      private:
        Job &job_;
        bool is_valid_ = false;
    };

    explicit Job(tutti_comm *world) : world_(world)
    {
    }

    tutti_comm *world() const
    {
        return world_;
    }

    bool is_inherited() const
    {
        return count_forks() != forks_;
    }

    void refuse_forked_child() const
    {
        TORCH_CHECK_WITH(DistBackendError, !is_inherited(),
                         "tutti: a forked child cannot use its parent's process group");
    }

    void add(const std::shared_ptr<Operation> &operation)
    {
        const std::lock_guard lock(mutex_);
        unfinished_.emplace(operation.get(), operation);
    }

    void remove(const Operation *operation)
    {
        const std::lock_guard lock(mutex_);
        unfinished_.erase(operation);
    }

    std::vector<std::shared_ptr<Operation>> unfinished()
    {
        const std::lock_guard lock(mutex_);
        std::vector<std::shared_ptr<Operation>> all;
        for (const auto &[address, operation] : unfinished_)
            if (auto alive = operation.lock())
                all.push_back(std::move(alive));
        return all;
    }

    // Returns once no pass is valid any more.
    void close()
    {
        is_closed_ = true;
        while (passes_ > 0)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }

    // A future's callbacks may wait for further futures, so the library's thread cannot run them.
    void run_on_pool(std::function<void()> task)
    {
        const std::lock_guard lock(mutex_);
        if (!pool_)
            pool_ = new c10::ThreadPool(POOL_THREADS);
        pool_->run(std::move(task));
    }

    // For when the job has ended. No destructor does this, since that may run on a thread of the
    // pool, or in a forked child that lacks those threads.
    void drain()
    {
        std::unique_lock lock(mutex_);
        const std::unique_ptr<c10::ThreadPool> pool(std::exchange(pool_, nullptr));
        lock.unlock();
        if (pool)
            pool->waitWorkComplete();
    }

  private:
    static constexpr int POOL_THREADS = 4;

    tutti_comm *world_;
    int forks_ = count_forks();
    std::atomic<int> passes_ = 0;
    std::atomic<bool> is_closed_ = false;

    std::mutex mutex_;
    std::unordered_map<const Operation *, std::weak_ptr<Operation>> unfinished_;
    c10::ThreadPool *pool_ = nullptr;
};

// If a signal handler has interrupted this thread's call, this throws what that has raised.
inline void rethrow_interruption()
{
    if (gettid() != getpid())
        return;
    const pybind11::gil_scoped_acquire gil;
    if (PyErr_Occurred() || PyErr_CheckSignals() < 0)
        throw pybind11::error_already_set();
}

// A process group has one communicator for its calls, and another for its monitored barriers, since
// any tag of the first may be the program's.
class Group
{
  public:
    // Without `ranks`, it is the job's world.
    Group(std::shared_ptr<Job> job, uint64_t name, const std::vector<int> &ranks, std::string label)
        : job_(std::move(job)), label_(std::move(label))
    {
        const Job::Pass pass(*job_);
        pass.insist();
        comm_ = job_->world();
        if (!ranks.empty())
            check(tutti_comm_create_named(job_->world(), 2 * name, ranks.data(),
                                          static_cast<int>(ranks.size()), &comm_));
        check(tutti_comm_create_named(comm_, 2 * name + 1, nullptr, 0, &monitor_));
    }
    Group(const Group &) = delete;
    Group &operator=(const Group &) = delete;

    ~Group()
    {
        const Job::Pass pass(*job_);
        if (!pass)
            return;
        tutti_comm_free(monitor_);
        if (!is_world())
            tutti_comm_free(comm_);
    }

    Job &job() const
    {
        return *job_;
    }

    tutti_comm *comm() const
    {
        return comm_;
    }

    tutti_comm *monitor() const
    {
        return monitor_;
    }

    bool is_world() const
    {
        return comm_ == job_->world();
    }

    // Returns the exception for this thread's latest failure.
    c10::DistBackendError latest_error() const
    {
        return c10::DistBackendError("tutti: " + label_ + tutti_last_error());
    }

    void check(tutti_status status) const
    {
        if (status == TUTTI_OK)
            return;
        const c10::DistBackendError error = latest_error();
        rethrow_interruption();
        throw c10::DistBackendError(error);
    }

  private:
    std::shared_ptr<Job> job_;
    std::string label_;
    tutti_comm *comm_ = nullptr;
    tutti_comm *monitor_ = nullptr;
};

} // namespace tutti
