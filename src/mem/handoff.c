#include "mem/handoff.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

union descriptor_room {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static tutti_status fail_call(const char *call)
{
    return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot hand shared memory between ranks: %s: %s", call,
                   tt_errno_text(errno));
}

static tutti_status open_socket(int *fd)
{
    *fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return *fd < 0 ? fail_call("socket") : TUTTI_OK;
}

tutti_status tt_handoff_open(int *receiver, struct tt_handoff_address *address)
{
    TT_TRY(open_socket(receiver));
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t length = sizeof name;
    if (bind(*receiver, (struct sockaddr *)&name, sizeof name.sun_family) != 0 ||
        getsockname(*receiver, (struct sockaddr *)&name, &length) != 0)
        return fail_call("bind");
    memcpy(address->name, name.sun_path, sizeof address->name);
    return TUTTI_OK;
}

static socklen_t name_of(const struct tt_handoff_address *address, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(name->sun_path, address->name, sizeof address->name);
    return offsetof(struct sockaddr_un, sun_path) + sizeof address->name;
}

void tt_handoff_ring(int sender, const struct tt_handoff_address *to)
{
    struct sockaddr_un name;
    socklen_t length = name_of(to, &name);
    sendto(sender, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&name, length);
}

tutti_status tt_handoff_send(const struct tt_handoff_address *to, uint64_t secret, int fd)
{
    struct sockaddr_un name;
    socklen_t length = name_of(to, &name);
    union descriptor_room control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof fd);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr message = {
        .msg_name = &name,
        .msg_namelen = length,
        .msg_iov = &(struct iovec){&secret, sizeof secret},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    /* A socket of its own for each message: unread ones count against the sender's buffer. */
    int sender = -1;
    TT_TRY(open_socket(&sender));
    tutti_status status =
        sendmsg(sender, &message, MSG_NOSIGNAL) < 0 ? fail_call("sendmsg") : TUTTI_OK;
    close(sender);
    return status;
}

tutti_status tt_handoff_receive(int receiver, uint64_t secret, int *fd)
{
    for (;;) {
        uint64_t proof = 0;
        union descriptor_room control = {.bytes = {0}};
        struct msghdr message = {
            .msg_iov = &(struct iovec){&proof, sizeof proof},
            .msg_iovlen = 1,
            .msg_control = &control,
            .msg_controllen = CMSG_LEN(sizeof *fd),
        };
        *fd = -1;
        if (recvmsg(receiver, &message, MSG_CMSG_CLOEXEC) < 0)
            return errno == EAGAIN ? TUTTI_OK : fail_call("recvmsg");
        if (control.header.cmsg_type != SCM_RIGHTS && proof == secret)
            return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot take shared memory: too many open files");
        if (control.header.cmsg_type != SCM_RIGHTS)
            continue;
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof *fd);
        if (proof == secret)
            return TUTTI_OK;
        close(*fd);
    }
}
