/* A user's program. It is valid C and C++. */
#include <stdio.h>
#include <tutti.h>

int main(void)
{
    tutti_comm *world = NULL;
    int sum = 0;
    if (tutti_init(NULL, &world) != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    int mine = tutti_rank(world) + 1;
    if (tutti_allreduce(&mine, &sum, 1, TUTTI_I32, TUTTI_SUM, world) == TUTTI_OK)
        printf("rank %d of %d: sum %d\n", tutti_rank(world), tutti_size(world), sum);
    return tutti_finalize(world) == TUTTI_OK ? 0 : 1;
}
