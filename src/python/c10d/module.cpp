// The module tutti._c10d. All its code is in headers, since PyTorch's own take most of a minute to
// compile for each source file.
#include <pybind11/chrono.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/version.h>

#include "backend.hpp"

namespace py = pybind11;

namespace
{

std::shared_ptr<tutti::Job> make_job(const py::int_ &world)
{
    return std::make_shared<tutti::Job>(static_cast<tutti_comm *>(PyLong_AsVoidPtr(world.ptr())));
}

// What is unfinished goes to the library's thread, so the job's end still completes or fails it.
void close_job(tutti::Job &job)
{
    job.close();
    for (const auto &operation : job.unfinished())
        operation->detach();
}

c10::intrusive_ptr<c10d::Backend> make_backend(std::shared_ptr<tutti::Job> job, uint64_t name,
                                               const std::vector<int> &ranks, std::string label,
                                               std::chrono::milliseconds timeout)
{
    auto group = std::make_shared<tutti::Group>(std::move(job), name, ranks, std::move(label));
    return c10::make_intrusive<tutti::Backend>(group, timeout);
}

} // namespace

PYBIND11_MODULE(_c10d, module)
{
    module.attr("TORCH_VERSION") = TORCH_VERSION;
    py::class_<tutti::Job, std::shared_ptr<tutti::Job>>(module, "Job")
        .def(py::init(&make_job))
        .def("close", &close_job, py::call_guard<py::gil_scoped_release>())
        .def("drain", &tutti::Job::drain, py::call_guard<py::gil_scoped_release>());
    module.def("make_backend", &make_backend);
}
