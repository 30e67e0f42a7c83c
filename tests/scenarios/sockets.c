/* The options of a rank's connections. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "call.h"

/* On TCP, with two ranks on each host, where the default is not Reno. */
void unpaced_within_a_host(tutti_comm *world)
{
    check_call(&(struct call){ALLTOALL, {TUTTI_I64, TUTTI_SUM, 1}, .count = 20000}, world);
    int unpaced = 0;
    for (int fd = 0; fd < 256; fd++) {
        char name[32] = "";
        getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
        unpaced += strcmp(name, "reno") == 0;
    }
    EXPECT(unpaced == 1, "%d connections use Reno", unpaced);
    EXPECT_OK(tutti_barrier(world));
}
