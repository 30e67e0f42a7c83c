/* Solves Poisson's equation on a square by conjugate gradients, with no MPI.
 *
 *     cc conjugate_gradient.c $(pkg-config --cflags --libs tutti) -lm -o cg && mpirun -n 4 ./cg 200
 *
 * Each rank has some rows of the grid, with a halo row above and below. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

struct solver {
    tutti_comm *comm;
    size_t width;
    size_t first_row;
    size_t rows;
    double *solution;
    double *residual;
    double *direction; /* its halo rows lie just before and after it */
    double *product;
    tutti_request *halo[4];
};

static void check(tutti_status status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(1);
    }
}

static double dot(const struct solver *solver, const double *a, const double *b)
{
    double sum = 0;
    for (size_t i = 0; i < solver->rows * solver->width; i++)
        sum += a[i] * b[i];
    check(tutti_allreduce(&sum, &sum, 1, TUTTI_F64, TUTTI_SUM, solver->comm));
    return sum;
}

/* The same four messages travel in every iteration, so they are persistent. */
static void prepare_halo(struct solver *solver)
{
    tutti_comm *comm = solver->comm;
    int rank = tutti_rank(comm);
    int above = rank > 0 ? rank - 1 : TUTTI_NOBODY;
    int below = rank + 1 < tutti_size(comm) ? rank + 1 : TUTTI_NOBODY;
    size_t width = solver->width;
    double *top = solver->direction;
    double *bottom = top + (solver->rows - 1) * width;
    check(tutti_recv_init(top - width, width, TUTTI_F64, above, 0, comm, NULL, &solver->halo[0]));
    check(
        tutti_recv_init(bottom + width, width, TUTTI_F64, below, 0, comm, NULL, &solver->halo[1]));
    check(tutti_send_init(top, width, TUTTI_F64, above, 0, comm, &solver->halo[2]));
    check(tutti_send_init(bottom, width, TUTTI_F64, below, 0, comm, &solver->halo[3]));
}

static void multiply_row(const struct solver *solver, size_t row)
{
    size_t width = solver->width;
    const double *in = solver->direction + row * width;
    const double *above = in - width;
    const double *below = in + width;
    for (size_t i = 0; i < width; i++) {
        double beside = (i > 0 ? in[i - 1] : 0) + (i + 1 < width ? in[i + 1] : 0);
        solver->product[row * width + i] = 4 * in[i] - beside - above[i] - below[i];
    }
}

/* product = A direction. The inner rows are worked out while the halo travels. */
static void multiply(struct solver *solver)
{
    for (int i = 0; i < 4; i++)
        check(tutti_start(solver->halo[i]));
    for (size_t row = 1; row + 1 < solver->rows; row++)
        multiply_row(solver, row);
    check(tutti_waitall(4, solver->halo));
    multiply_row(solver, 0);
    multiply_row(solver, solver->rows - 1);
}

/* Returns the number of iterations. */
static size_t solve(struct solver *solver)
{
    size_t cells = solver->rows * solver->width;
    double squared = dot(solver, solver->residual, solver->residual);
    double goal = squared * 1e-24;
    size_t iterations = 0;
    for (; squared > goal && iterations < 10 * solver->width; iterations++) {
        multiply(solver);
        double step = squared / dot(solver, solver->direction, solver->product);
        for (size_t i = 0; i < cells; i++) {
            solver->solution[i] += step * solver->direction[i];
            solver->residual[i] -= step * solver->product[i];
        }
        double before = squared;
        squared = dot(solver, solver->residual, solver->residual);
        for (size_t i = 0; i < cells; i++)
            solver->direction[i] = solver->residual[i] + squared / before * solver->direction[i];
    }
    return iterations;
}

static double parabola(size_t index, size_t width)
{
    double x = (double)(index + 1) / (double)(width + 1);
    return x * (1 - x);
}

/* The right-hand side for the solution x(1 - x) y(1 - y), on which the stencil is exact. */
static void pose_problem(const struct solver *solver)
{
    size_t width = solver->width;
    for (size_t i = 0; i < solver->rows * width; i++) {
        double sum = parabola(i % width, width) + parabola(solver->first_row + i / width, width);
        solver->residual[i] = solver->direction[i] = 2 * sum / (double)((width + 1) * (width + 1));
    }
}

static double largest_error(const struct solver *solver)
{
    size_t width = solver->width;
    double error = 0;
    for (size_t i = 0; i < solver->rows * width; i++) {
        double exact = parabola(i % width, width) * parabola(solver->first_row + i / width, width);
        double off = fabs(solver->solution[i] - exact);
        error = off <= error ? error : off;
    }
    check(tutti_allreduce(&error, &error, 1, TUTTI_F64, TUTTI_MAX, solver->comm));
    return error;
}

int main(int argc, char **argv)
{
    struct solver solver = {.width = argc > 1 ? strtoul(argv[1], NULL, 10) : 200};
    check(tutti_init(NULL, &solver.comm));
    size_t rank = (size_t)tutti_rank(solver.comm);
    size_t ranks = (size_t)tutti_size(solver.comm);
    solver.first_row = solver.width * rank / ranks;
    solver.rows = solver.width * (rank + 1) / ranks - solver.first_row;
    size_t cells = solver.rows * solver.width;
    double *memory = solver.width >= ranks && solver.width <= 100000
                         ? calloc(4 * cells + 2 * solver.width, sizeof *memory)
                         : NULL;
    if (!memory) {
        fprintf(stderr, "The grid needs a row for each rank, and must fit in memory.\n");
        return 1;
    }
    solver.solution = memory;
    solver.residual = memory + cells;
    solver.product = memory + 2 * cells;
    solver.direction = memory + 3 * cells + solver.width;

    prepare_halo(&solver);
    pose_problem(&solver);
    size_t iterations = solve(&solver);
    double error = largest_error(&solver);
    if (rank == 0)
        printf("%zu iterations, largest error %.1e\n", iterations, error);
    for (int i = 0; i < 4; i++)
        check(tutti_request_free(&solver.halo[i]));
    free(memory);
    check(tutti_finalize(solver.comm));
    return error < 1e-10 ? 0 : 1;
}
