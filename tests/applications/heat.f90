! usage: heat STEPS. Heat spreads along a rod, and every step sums how much has changed.
program heat
    use mpi_f08
    implicit none
    integer, parameter :: cells = 1000
    double precision :: t(0:cells + 1), next(cells), change
    integer :: me, ranks, left, right, steps, step
    character(16) :: argument

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, me)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call get_command_argument(1, argument)
    if (me == 0) read (argument, *) steps
    call MPI_Bcast(steps, 1, MPI_INTEGER, 0, MPI_COMM_WORLD)
    left = merge(me - 1, MPI_PROC_NULL, me > 0)
    right = merge(me + 1, MPI_PROC_NULL, me < ranks - 1)
    t = 1 + me
    do step = 1, steps
        call MPI_Sendrecv(t(1), 1, MPI_DOUBLE_PRECISION, left, 0, t(cells + 1), 1, &
                          MPI_DOUBLE_PRECISION, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        call MPI_Sendrecv(t(cells), 1, MPI_DOUBLE_PRECISION, right, 0, t(0), 1, &
                          MPI_DOUBLE_PRECISION, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        next = (t(:cells - 1) + 2 * t(1:cells) + t(2:)) / 4
        change = sum(abs(next - t(1:cells)))
        t(1:cells) = next
        call MPI_Allreduce(MPI_IN_PLACE, change, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    end do
    if (me == 0) print '(a, es22.14)', 'last change', change
    call MPI_Finalize()
end program
