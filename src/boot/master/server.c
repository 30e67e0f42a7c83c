/* Rank 0's thread, which collects the ranks' records and hands them out. It listens only until all
 * ranks have come, and ends when all have hung up. */
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/thread.h"
#include "boot/master/protocol.h"

#define NOTE_INTERVAL (2 * TT_SECOND)
#define STOP_LIMIT (3 * TT_SECOND)

enum {
    SPARE_CALLERS = 64,      /* beyond the ranks that are yet to come */
    SPARE_DESCRIPTORS = 128, /* for those, and for the rest of the start-up */
    MOST_NAMED = 8,
    LOOK_UP_EVERY = 20, /* milliseconds */
};

struct caller {
    struct tt_link link;
    int fd;
    int rank; /* -1 while it may be a stranger */
    bool has_published;
    size_t got;
    struct tt_master_request request;
    char record[TT_LONGEST_RECORD];
};

struct table {
    char *records;
    size_t record_bytes;
};

struct tt_master_server {
    struct tt_master_greeting greeting;
    int size;
    int listener;
    int epoll;
    pthread_t thread;
    _Atomic int64_t stop_at; /* 0 until rank 0 is done with it */

    struct tt_link strangers; /* the oldest first */
    int stranger_count;
    struct caller **ranks;
    int present;
    int published;
    struct table filling;
    struct table complete;
    /* Once a rank has hung up, this is the reply for any round that follows. */
    struct tt_master_reply failure;
    int64_t next_note;
};

static bool must_stop(const struct tt_master_server *server)
{
    return server->stop_at != 0 && tt_now() >= server->stop_at;
}

/* If this fails, the caller's hang-up is the next event. */
static void send_all(const struct tt_master_server *server, const struct caller *caller,
                     const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes && !must_stop(server);) {
        ssize_t sent = send(caller->fd, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return;
        if (sent < 0)
            poll(&(struct pollfd){caller->fd, POLLOUT, 0}, 1, LOOK_UP_EVERY);
        done += sent > 0 ? (size_t)sent : 0;
    }
}

static void tell_waiting_ranks(struct tt_master_server *server, const struct tt_master_reply *reply)
{
    for (int rank = 0; rank < server->size; rank++) {
        struct caller *caller = server->ranks[rank];
        if (!caller || !caller->has_published)
            continue;
        send_all(server, caller, reply, sizeof *reply);
        caller->has_published = reply->status == TUTTI_ERR_PENDING;
    }
    if (reply->status != TUTTI_ERR_PENDING)
        server->published = 0;
}

static void append_missing(const struct tt_master_server *server, struct tt_master_reply *reply)
{
    int missing = server->size - server->published;
    int named = 0;
    tt_append(reply->text, sizeof reply->text, missing == 1 ? "rank" : "ranks");
    for (int rank = 0; rank < server->size && named < MOST_NAMED; rank++)
        if (!server->ranks[rank] || !server->ranks[rank]->has_published)
            tt_append(reply->text, sizeof reply->text, "%s %d", named++ > 0 ? "," : "", rank);
    if (missing > named)
        tt_append(reply->text, sizeof reply->text, " and %d more", missing - named);
    tt_append(reply->text, sizeof reply->text, " to %s tutti_init",
              server->listener >= 0 ? "call" : "get on with");
}

static void close_caller(struct tt_master_server *server, struct caller *caller)
{
    if (caller->rank < 0) {
        tt_list_remove(&caller->link);
        server->stranger_count--;
    } else {
        server->ranks[caller->rank] = NULL;
        server->present--;
    }
    /* A forked child may hold the socket too, so closing alone would neither end nor unwatch it. */
    epoll_ctl(server->epoll, EPOLL_CTL_DEL, caller->fd, NULL);
    shutdown(caller->fd, SHUT_RDWR);
    close(caller->fd);
    free(caller);
}

static void lose_caller(struct tt_master_server *server, struct caller *caller)
{
    struct tt_master_reply *failure = &server->failure;
    if (caller->rank >= 0 && failure->status == TUTTI_OK) {
        failure->status = TUTTI_ERR_LOST;
        tt_append(failure->text, sizeof failure->text,
                  "during start-up, lost rank %d: it has ended or given up", caller->rank);
        if (server->published > 0 && server->published < server->size) {
            tt_append(failure->text, sizeof failure->text, ", while all waited for ");
            append_missing(server, failure);
        }
        tell_waiting_ranks(server, failure);
    }
    close_caller(server, caller);
}

/* Returns NULL if there is no room for it. */
static struct caller *add_caller(struct tt_master_server *server, int fd)
{
    struct caller *caller = malloc(sizeof *caller);
    if (!caller || epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd,
                             &(struct epoll_event){EPOLLIN, {.ptr = caller}}) != 0) {
        free(caller);
        close(fd);
        return NULL;
    }
    caller->fd = fd;
    caller->rank = -1;
    caller->has_published = false;
    caller->got = 0;
    tt_list_append(&server->strangers, &caller->link);
    server->stranger_count++;
    return caller;
}

/* A rank speaks as soon as it is greeted, so the callers that make room are strangers. */
static void accept_caller(struct tt_master_server *server)
{
    int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool is_full = fd < 0
                       ? errno == EMFILE || errno == ENFILE
                       : server->stranger_count >= server->size - server->present + SPARE_CALLERS;
    if (is_full && server->stranger_count > 0)
        close_caller(server, TT_CONTAINER(server->strangers.next, struct caller, link));
    struct caller *caller = fd < 0 ? NULL : add_caller(server, fd);
    if (caller)
        send_all(server, caller, &server->greeting, sizeof server->greeting);
}

static void stop_listening(struct tt_master_server *server)
{
    if (server->listener >= 0) {
        shutdown(server->listener, SHUT_RDWR);
        epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->listener, NULL);
        close(server->listener);
    }
    server->listener = -1;
    TT_FOR_EACH (at, &server->strangers)
        close_caller(server, TT_CONTAINER(at, struct caller, link));
}

/* Returns false if another caller has that rank. */
static bool admit(struct tt_master_server *server, struct caller *caller)
{
    int rank = (int)caller->request.rank;
    if (server->ranks[rank]) {
        struct tt_master_reply refusal = {TUTTI_ERR_LAUNCHER, ""};
        tt_append(refusal.text, sizeof refusal.text,
                  "another process has joined as rank %d; do two jobs share one address?", rank);
        send_all(server, caller, &refusal, sizeof refusal);
        return false;
    }
    tt_list_remove(&caller->link);
    server->stranger_count--;
    caller->rank = rank;
    server->ranks[rank] = caller;
    server->present++;
    return true;
}

static void keep_record(struct tt_master_server *server, const struct caller *caller)
{
    struct table *table = &server->filling;
    size_t bytes = caller->request.bytes;
    if (!table->records)
        *table = (struct table){malloc((size_t)server->size * bytes), bytes};
    if (!table->records)
        server->failure =
            (struct tt_master_reply){TUTTI_ERR_RESOURCE, "rank 0 has no memory for the records"};
    else if (bytes != table->record_bytes)
        server->failure = (struct tt_master_reply){TUTTI_ERR_LAUNCHER,
                                                   "the ranks run different versions of Tutti"};
    else
        memcpy(table->records + (size_t)caller->rank * bytes, caller->record, bytes);
}

static void take_record(struct tt_master_server *server, struct caller *caller)
{
    caller->has_published = true;
    if (server->published++ == 0)
        server->next_note = tt_now() + NOTE_INTERVAL;
    if (server->failure.status == TUTTI_OK)
        keep_record(server, caller);
    if (server->failure.status != TUTTI_OK) {
        tell_waiting_ranks(server, &server->failure);
    } else if (server->published == server->size) {
        free(server->complete.records);
        server->complete = server->filling;
        server->filling.records = NULL;
        /* The next job may want the port as soon as a rank has its reply. */
        stop_listening(server);
        tell_waiting_ranks(server, &(struct tt_master_reply){TUTTI_OK, ""});
    }
}

static bool is_sound(const struct tt_master_server *server, const struct caller *caller)
{
    const struct tt_master_request *request = &caller->request;
    uint32_t size = (uint32_t)server->size;
    if (request->magic != TT_MASTER_MAGIC || request->rank >= size || caller->has_published)
        return false;
    if (request->verb == TT_MASTER_PUBLISH)
        return request->bytes > 0 && request->bytes <= TT_LONGEST_RECORD;
    return caller->rank >= 0 && request->count <= size - request->rank &&
           request->bytes == server->complete.record_bytes;
}

/* Returns false if the caller has hung up, or is to be hung up on. */
static bool hear(struct tt_master_server *server, struct caller *caller)
{
    const struct tt_master_request *request = &caller->request;
    size_t head = sizeof *request;
    ssize_t got = caller->got < head ? recv(caller->fd, (char *)&caller->request + caller->got,
                                            head - caller->got, 0)
                                     : recv(caller->fd, caller->record + (caller->got - head),
                                            head + request->bytes - caller->got, 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    caller->got += (size_t)got;
    if (caller->got < head)
        return true;
    if (!is_sound(server, caller))
        return false;
    if (request->verb != TT_MASTER_PUBLISH) {
        caller->got = 0;
        send_all(server, caller, server->complete.records + (size_t)request->rank * request->bytes,
                 (size_t)request->count * request->bytes);
    } else if (caller->got == head + request->bytes) {
        caller->got = 0;
        if (caller->rank < 0 && !admit(server, caller))
            return false;
        take_record(server, caller);
    }
    return true;
}

static bool is_needed(const struct tt_master_server *server)
{
    bool expects_more = server->listener >= 0 && server->stop_at == 0;
    return (expects_more || server->present > 0) && !must_stop(server);
}

/* It takes one event at a time, since handling one may close the callers of others. */
static void *serve(void *argument)
{
    struct tt_master_server *server = argument;
    while (is_needed(server)) {
        struct epoll_event event;
        if (epoll_wait(server->epoll, &event, 1, LOOK_UP_EVERY) == 1) {
            if (!event.data.ptr)
                accept_caller(server);
            else if (!hear(server, event.data.ptr))
                lose_caller(server, event.data.ptr);
        }
        if (server->published > 0 && tt_now() >= server->next_note) {
            struct tt_master_reply note = {TUTTI_ERR_PENDING, ""};
            append_missing(server, &note);
            tell_waiting_ranks(server, &note);
            server->next_note = tt_now() + NOTE_INTERVAL;
        }
    }
    free(server->complete.records);
    server->complete.records = NULL;
    return NULL;
}

static void destroy(struct tt_master_server *server)
{
    stop_listening(server);
    for (int rank = 0; server->ranks && rank < server->size; rank++)
        if (server->ranks[rank])
            close_caller(server, server->ranks[rank]);
    if (server->epoll >= 0)
        close(server->epoll);
    free(server->filling.records);
    free(server->ranks);
    free(server);
}

void tt_master_stop(struct tt_master_server *server)
{
    if (!server)
        return;
    server->stop_at = tt_now() + STOP_LIMIT;
    pthread_join(server->thread, NULL);
    destroy(server);
}

static tutti_status check_descriptors(int size)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    long needed = (long)size + SPARE_DESCRIPTORS;
    if (files.rlim_cur >= (rlim_t)needed)
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_RESOURCE,
                   "without a launcher, rank 0 needs a descriptor for each rank; set ulimit -n %ld "
                   "or more",
                   needed);
}

static tutti_status open_server(struct tt_master_server *server, const struct tt_master *master,
                                struct tt_master_place *place, int *own_socket)
{
    if (!server->ranks)
        return TT_NO_MEMORY("the table of ranks");
    TT_TRY(tt_master_listen(master, place, &server->listener));
    int pair[2];
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (server->epoll < 0 || getrandom(&place->token, sizeof place->token, 0) < 0 ||
        epoll_ctl(server->epoll, EPOLL_CTL_ADD, server->listener,
                  &(struct epoll_event){.events = EPOLLIN}) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) != 0)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "rank 0 cannot serve the start-up: %s",
                       tt_errno_text(errno));
    server->greeting =
        (struct tt_master_greeting){TT_MASTER_MAGIC, place->token, (uint64_t)server->size};
    /* Rank 0 has its place from the start, so no flood of strangers can push it out. */
    struct caller *own = add_caller(server, pair[1]);
    if (own) {
        own->request.rank = 0;
        admit(server, own);
    }
    int error = own ? tt_thread_start(&server->thread, serve, server, "tutti-master") : ENOMEM;
    if (error != 0) {
        close(pair[0]);
        return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot start a thread: %s", tt_errno_text(error));
    }
    *own_socket = pair[0];
    return TUTTI_OK;
}

tutti_status tt_master_serve(const struct tt_master *master, struct tt_master_place *place,
                             struct tt_master_server **server, int *own_socket)
{
    TT_TRY(check_descriptors(master->size));
    struct tt_master_server *made = malloc(sizeof *made);
    if (!made)
        return TT_NO_MEMORY("the bootstrap");
    *made =
        (struct tt_master_server){.size = master->size,
                                  .listener = -1,
                                  .epoll = -1,
                                  .ranks = calloc((size_t)master->size, sizeof(struct caller *))};
    tt_list_init(&made->strangers);
    tutti_status status = open_server(made, master, place, own_socket);
    if (status == TUTTI_OK)
        *server = made;
    else
        destroy(made);
    return status;
}
