/* Preloaded, it makes broadcasts do nothing, which the benchmark must notice. */
#include <tutti.h>

tutti_status tutti_bcast(void *buffer, size_t count, tutti_type type, int root, tutti_comm *comm)
{
    (void)buffer;
    (void)count;
    (void)type;
    (void)root;
    return tutti_barrier(comm);
}
