/* A strict software stand-in for the CUDA driver. The tests load it under the real one's name.
 *
 * A device pointer faults when the CPU touches it. Streams do their work as late as they may.
 * Kernels are interpreted from their PTX. Freed addresses are given out again at once. A NIC's
 * writes stay unseen until they are flushed. Misuse that the driver would leave undefined, and
 * anything left over at the end, ends the process.
 *
 * CUDA_STAND_IN lists what it lacks: gpu, ipc, peer-access, dmabuf, rdma.
 * CUDA_STAND_IN_FAILS=N fails the Nth call that can fail. CUDA_STAND_IN_BUS is the GPU's bus id. */
#ifndef TESTS_CUDA_STAND_IN_H
#define TESTS_CUDA_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "../support/expect.h"

enum result {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_CONTEXT = 201,
    ALREADY_MAPPED = 208,
    PEER_ACCESS_UNSUPPORTED = 217,
    NOT_FOUND = 500,
    NOT_READY = 600,
    NOT_SUPPORTED = 801,
};

/* Defines one of the driver's calls. */
#define CALL(name, ...)                                                                            \
    __attribute__((visibility("default"))) enum result name(__VA_ARGS__);                          \
    enum result name(__VA_ARGS__)

/* Holds the one lock until the call returns. */
#define LOCK __attribute__((cleanup(unlock), unused)) int locked = lock()
int lock(void);
void unlock(const int *unused);

#define NEEDS_CONTEXT                                                                              \
    LOCK;                                                                                          \
    if (!has_context())                                                                            \
    return INVALID_CONTEXT

#define MAY_FAIL                                                                                   \
    if (is_due_to_fail())                                                                          \
    return OUT_OF_MEMORY

/* context.c */
extern char the_context;
extern bool is_initialized;
extern int live_objects; /* streams, events, modules and mappings */
bool has_context(void);
bool lacks(const char *feature);
bool is_due_to_fail(void);

/* memory.c */
enum kind {
    DEVICE,
    MANAGED,
    PINNED,
    IMPORTED,
};

struct allocation {
    struct allocation *next; /* by address */
    enum kind kind;
    uint64_t id;
    char *start;
    size_t bytes;
    int fd;
    struct header *header;
    char *data;   /* as the GPU sees it */
    char *window; /* as a NIC does; NULL unless it is device memory */
    bool is_exposed;
};

struct allocation *allocation_at(const void *address);
/* These end the process if the bytes are not within one living allocation, or on the host. */
void gpu_read(void *to, const char *address, size_t bytes);
void gpu_write(char *address, const void *from, size_t bytes);
void free_all_memory(void);

/* streams.c */
void finish_all_streams(void);

/* interpreter.c */
struct program;
struct program *program_parse(const char *ptx);
size_t program_parameter_bytes(const struct program *program);
bool program_is_named(const struct program *program, const char *name);
void program_run(const struct program *program, const void *parameter, unsigned blocks,
                 unsigned threads);

#endif
