// C++ reaches MPI through the C names, with its own types.
#include <mpi.h>

#include <complex>
#include <vector>

int main(int argc, char **argv)
{
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const std::complex<double> one(1, 2);
    std::vector<std::complex<double>> sums(100, one);
    MPI_Allreduce(MPI_IN_PLACE, sums.data(), 100, MPI_CXX_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    return sums.back() != one * double(size);
}
