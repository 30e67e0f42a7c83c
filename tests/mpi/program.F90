! Calls each collective once, through the binding that -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08 names.
program collectives
#if defined(USE_MPI_F08)
    use mpi_f08
#elif defined(USE_MPI)
    use mpi
#endif
    implicit none
#ifdef MPIF_H
    include 'mpif.h'
#endif
#ifdef USE_MPI_F08
#define IERROR
    type(MPI_Comm) :: comm
    type(MPI_Datatype) :: absolute
    type(MPI_Datatype), allocatable :: types(:)
    type(MPI_Request) :: requests(3)
#else
#define IERROR , ierror
    integer :: comm, absolute, requests(3)
    integer, allocatable :: types(:)
#endif
    integer :: ierror, me, n, i
    integer, allocatable, asynchronous :: ones(:), places(:), ranks(:), got(:)
    integer, volatile :: word(1), total(1), message(1)
    integer, allocatable :: bytes(:)
    integer(MPI_ADDRESS_KIND) :: address(1)
    double precision :: pair(2)
    double complex :: z(1)
    logical :: truth(1)

    call MPI_Init(ierror)
    call MPI_Comm_dup(MPI_COMM_WORLD, comm IERROR)
    call MPI_Comm_rank(comm, me IERROR)
    call MPI_Comm_size(comm, n IERROR)
    ranks = [(i, i = 0, n - 1)]
    ones = 0 * ranks + 1
    places = n - 1 - ranks
    got = ones

    call MPI_Barrier(comm IERROR)
    word = me + 7
    call MPI_Get_address(word, address(1) IERROR)
    call MPI_Type_create_hindexed(1, ones, address, MPI_INTEGER, absolute IERROR)
    call MPI_Type_commit(absolute IERROR)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, comm IERROR)
    call expect(word(1) == 7, 'bcast')

    z = cmplx(me, 1, kind(z))
    call MPI_Allreduce(MPI_IN_PLACE, z, 1, MPI_DOUBLE_COMPLEX, MPI_SUM, comm IERROR)
    call expect(z(1) == cmplx(sum(ranks), n, kind(z)), 'allreduce')
    pair = [-me, me]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2DOUBLE_PRECISION, MPI_MINLOC, comm IERROR)
    call expect(pair(2) == n - 1, 'minloc')
    truth = me == 1
    call MPI_Allreduce(MPI_IN_PLACE, truth, 1, MPI_LOGICAL, MPI_LOR, comm IERROR)
    call expect(truth(1), 'lor')
    call MPI_Reduce(ranks, got, n, MPI_INTEGER, MPI_SUM, 0, comm IERROR)
    call expect(me > 0 .or. all(got == n * ranks), 'reduce')
    call MPI_Scan(ones, got, n, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect(all(got == me + 1), 'scan')
    call MPI_Exscan(ones, got, n, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect(me == 0 .or. all(got == me), 'exscan')
    call MPI_Reduce_scatter_block(ranks, got, 1, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect(got(1) == n * me, 'reduce_scatter_block')
    call MPI_Reduce_scatter(places, got, ones, MPI_INTEGER, MPI_MAX, comm IERROR)
    call expect(got(1) == n - 1 - me, 'reduce_scatter')

    call MPI_Allgather([me], 1, MPI_INTEGER, got, 1, MPI_INTEGER, comm IERROR)
    call expect(all(got == ranks), 'allgather')
    call MPI_Allgatherv([me], 1, MPI_INTEGER, got, ones, places, MPI_INTEGER, comm IERROR)
    call expect(all(got == places), 'allgatherv')
    call MPI_Gather([me], 1, MPI_INTEGER, got, 1, MPI_INTEGER, 1, comm IERROR)
    call expect(me /= 1 .or. all(got == ranks), 'gather')
    call MPI_Gatherv([me + 1], 1, MPI_INTEGER, got, ones, places, MPI_INTEGER, 1, comm IERROR)
    call expect(me /= 1 .or. all(got == places + 1), 'gatherv')
    call MPI_Scatter(ranks, 1, MPI_INTEGER, got, 1, MPI_INTEGER, 0, comm IERROR)
    call expect(got(1) == me, 'scatter')
    call MPI_Scatterv(ranks, ones, places, MPI_INTEGER, got, 1, MPI_INTEGER, 0, comm IERROR)
    call expect(got(1) == n - 1 - me, 'scatterv')
    call MPI_Alltoall(ranks + n * me, 1, MPI_INTEGER, got, 1, MPI_INTEGER, comm IERROR)
    call expect(all(got == me + n * ranks), 'alltoall')
    call MPI_Alltoallv(ranks + n * me, ones, ranks, MPI_INTEGER, got, ones, places, MPI_INTEGER, &
                       comm IERROR)
    call expect(all(got == me + n * places), 'alltoallv')

    types = [(MPI_INTEGER, i = 1, n)]
    bytes = 4 * places
    call MPI_Alltoallw(ranks, ones, bytes, types, got, ones, bytes, types, comm IERROR)
    call expect(all(got == n - 1 - me), 'alltoallw')

    word = me
    call MPI_Irecv(message, 1, MPI_INTEGER, mod(me + 1, n), 0, comm, requests(1) IERROR)
    call MPI_Iallreduce(ones, total, 1, MPI_INTEGER, MPI_SUM, comm, requests(2) IERROR)
    call MPI_Ialltoallw(ranks, ones, bytes, types, got, ones, bytes, types, comm, requests(3) IERROR)
    call MPI_Send(word, 1, MPI_INTEGER, mod(me + n - 1, n), 0, comm IERROR)
    call MPI_Waitany(3, requests, i, MPI_STATUS_IGNORE IERROR)
    ! MPICH 4.0's mpi_f08 counts the index from 0, so that is not used.
    call expect(count([(requests(i) == MPI_REQUEST_NULL, i = 1, 3)]) == 1, 'waitany')
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE IERROR)
    call expect(total(1) == n .and. message(1) == mod(me + 1, n), 'iallreduce')
#ifdef HAS_PERSISTENT
    call MPI_Alltoallw_init(ranks, ones, bytes, types, got, ones, bytes, types, comm, MPI_INFO_NULL, &
                            requests(1) IERROR)
    do i = 1, 2
        ranks(:) = i
        call MPI_Start(requests(1) IERROR)
        call MPI_Wait(requests(1), MPI_STATUS_IGNORE IERROR)
        call expect(all(got == i), 'alltoallw_init')
    end do
    call MPI_Request_free(requests(1) IERROR)
#endif
    if (me == 0) print '(a, i0, a)', 'all right on ', n, ' ranks'
    call MPI_Finalize(ierror)

contains

    subroutine expect(holds, name)
        logical, intent(in) :: holds
        character(*), intent(in) :: name
        if (.not. holds) error stop 'wrong result: ' // name
    end subroutine

end program
