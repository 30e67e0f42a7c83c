/* Registered memory, on the host and on the device. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "model.h"

enum {
    PAGE = 4096,
};

struct local_dm {
    struct ibv_dm dm;
    size_t offset;
    size_t length;
    int users;
};

struct local_mr {
    struct ibv_mr mr;
    size_t pinned;
    struct local_dm *dm;
    atomic_int *gpu_holders;
};

struct region *region_of(uint32_t key)
{
    return &model.fabric->regions[key % MAX_REGIONS];
}

uint32_t enter_region(struct region region)
{
    do
        region.key = ++model.fabric->serials | 1U << 31;
    while (region_of(region.key)->key != 0);
    region.windows = 0;
    *region_of(region.key) = region;
    return region.key;
}

static struct local_mr *add_region(struct ibv_pd *pd, struct region region)
{
    region.pid = getpid();
    region.pd = pd->handle;
    region.is_absent = region.access & IBV_ACCESS_ON_DEMAND;
    region.key = enter_region(region);
    model.counters.relaxed_registrations += (region.access & IBV_ACCESS_RELAXED_ORDERING) != 0;
    OUTER(pd, struct local_pd, pd)->users++;
    model.counters.registrations++;
    struct local_mr *mr = allocate(sizeof *mr);
    mr->mr = (struct ibv_mr){pd->context, pd, .length = region.length, .lkey = region.key,
                             .rkey = region.key};
    return mr;
}

static int check_access(const struct ibv_pd *pd, unsigned access)
{
    if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
        !(access & IBV_ACCESS_LOCAL_WRITE))
        return refuse(EINVAL, "remote writes need local write access");
    if ((access & IBV_ACCESS_ON_DEMAND) && !(port_of(pd->context)->features & HAS_ODP))
        return refuse(EOPNOTSUPP, "the device has no on-demand paging");
    return 0;
}

/* NULL unless it is device memory of the stand-in for CUDA. */
static struct ibv_mr *register_gpu(struct ibv_pd *pd, void *address, struct region region)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*pin_gpu)(void *, uint64_t *, atomic_int **) = NULL;
    *(void **)&pin_gpu = driver ? dlsym(driver, "stand_in_pin") : NULL;
    atomic_int *holders = NULL;
    if (!pin_gpu || pin_gpu(address, &region.address, &holders) != 0)
        return NULL;
    EXPECT(!(region.access & IBV_ACCESS_ON_DEMAND), "GPU memory cannot be paged on demand");
    model_enter();
    struct local_mr *mr = add_region(pd, region);
    mr->gpu_holders = holders;
    model.counters.registered_bytes += (int64_t)region.length;
    model_leave();
    return &mr->mr;
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                        uint64_t start, int fd, int access)
{
    MAY_FAIL(NULL);
    struct iovec range;
    if (check_access(pd, (unsigned)access) != 0)
        return NULL;
    if (pread(fd, &range, sizeof range, 0) != sizeof range || offset + length > range.iov_len ||
        offset % PAGE != start % PAGE) {
        refuse(EINVAL, "the range lies outside the dma-buf, or elsewhere in a page than its iova");
        return NULL;
    }
    return register_gpu(
        pd, (char *)range.iov_base + offset,
        (struct region){.access = (unsigned)access, .start = start, .length = length});
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length,
                                       uint64_t start, unsigned access)
{
    MAY_FAIL(NULL);
    size_t lead = (uintptr_t)address % PAGE;
    size_t pages = access & IBV_ACCESS_ON_DEMAND ? 0 : (lead + length + PAGE - 1) / PAGE * PAGE;
    if (check_access(pd, access) != 0)
        return NULL;
    struct ibv_mr *on_gpu =
        getenv("VERBS_MODEL_PEER_MEMORY")
            ? register_gpu(pd, address,
                           (struct region){.access = access, .start = start, .length = length})
            : NULL;
    if (on_gpu)
        return on_gpu;
    int touch = access & IBV_ACCESS_LOCAL_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    if (length == 0 || (pages > 0 && madvise((char *)address - lead, pages, touch) != 0)) {
        refuse(EFAULT, "the memory is empty, unmapped or read-only");
        return NULL;
    }
    charge_registration(pages);
    model_enter();
    struct local_mr *mr = pin(pages)
                              ? add_region(pd, (struct region){.access = access,
                                                               .start = start,
                                                               .length = length,
                                                               .address = (uintptr_t)address})
                              : NULL;
    if (mr) {
        mr->mr.addr = address;
        mr->pinned = pages;
        model.counters.registered_bytes += (int64_t)length;
        model.counters.on_demand_registrations += pages == 0;
    }
    model_leave();
    return mr ? &mr->mr : NULL;
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, (unsigned)access);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *given)
{
    struct local_mr *mr = OUTER(given, struct local_mr, mr);
    model_enter();
    EXPECT(region_of(given->lkey)->windows == 0, "a region is deregistered under a window");
    region_of(given->lkey)->key = 0;
    OUTER(given->pd, struct local_pd, pd)->users--;
    model.pinned -= mr->pinned;
    if (mr->gpu_holders)
        --*mr->gpu_holders;
    if (mr->dm)
        mr->dm->users--;
    else
        model.counters.registered_bytes -= (int64_t)given->length;
    model_leave();
    free(mr);
    return 0;
}

const struct region *find_region(uint32_t key, uint32_t pd, uint64_t start, uint64_t length,
                                 unsigned access)
{
    const struct region *region = region_of(key);
    bool is_inside = start >= region->start && length <= region->length &&
                     start - region->start <= region->length - length;
    return key != 0 && region->key == key && region->pd == pd && is_inside &&
                   (region->access & access) == access
               ? region
               : NULL;
}

static bool move(const struct region *region, uint64_t start, void *data, size_t bytes, bool writes)
{
    uint64_t address = region->address + (start - region->start);
    if (region->is_device_memory) {
        memcpy(writes ? fabric_at(address) : data, writes ? data : fabric_at(address), bytes);
        return true;
    }
    struct iovec here = {data, bytes};
    struct iovec there = {(void *)(uintptr_t)address, bytes}; // NOLINT(performance-no-int-to-ptr)
    return (writes ? process_vm_writev : process_vm_readv)(region->pid, &here, 1, &there, 1, 0) ==
           (ssize_t)bytes;
}

bool region_read(const struct region *region, uint64_t start, void *to, size_t bytes)
{
    return move(region, start, to, bytes, false);
}

bool region_write(const struct region *region, uint64_t start, const void *from, size_t bytes)
{
    return move(region, start, (void *)from, bytes, true);
}

/* ---- Device memory ---- */

static int copy_dm(struct ibv_dm *given, uint64_t offset, void *host, size_t bytes, bool to_device)
{
    const struct local_dm *dm = OUTER(given, struct local_dm, dm);
    if (offset > dm->length || bytes > dm->length - offset)
        return refuse(EFAULT, "a copy is outside the device memory");
    if (offset % 4 != 0 || bytes % 4 != 0)
        return refuse(EINVAL, "device memory is copied in multiples of 4 bytes");
    model_enter();
    memcpy(to_device ? fabric_at(dm->offset + offset) : host,
           to_device ? host : fabric_at(dm->offset + offset), bytes);
    model_leave();
    return 0;
}

static int copy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from, size_t bytes)
{
    MAY_FAIL(EIO);
    return copy_dm(dm, offset, (void *)from, bytes, true);
}

static int copy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset, size_t bytes)
{
    charge_pcie_reads(bytes);
    return copy_dm(dm, offset, to, bytes, false);
}

static struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attributes)
{
    MAY_FAIL(NULL);
    struct port *port = port_of(context);
    struct local_dm *dm = NULL;
    model_enter();
    if (attributes->length == 0 || attributes->length > port->memory_size - port->memory_used) {
        refuse(ENOMEM, "the device memory is used up");
    } else {
        dm = allocate(sizeof *dm);
        *dm = (struct local_dm){{context, copy_to_dm, copy_from_dm},
                                fabric_allocate(attributes->length),
                                attributes->length};
        memset(fabric_at(dm->offset), 0xdd, dm->length); /* nobody promises zeros */
        port->memory_used += dm->length;
        model.counters.device_memory_bytes += (int64_t)dm->length;
    }
    model_leave();
    return dm ? &dm->dm : NULL;
}

static int free_dm(struct ibv_dm *given)
{
    struct local_dm *dm = OUTER(given, struct local_dm, dm);
    EXPECT(dm->users == 0, "device memory is freed while it is registered");
    model_enter();
    port_of(given->context)->memory_used -= dm->length;
    model.counters.device_memory_bytes -= (int64_t)dm->length;
    model_leave();
    free(dm);
    return 0;
}

static struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *given, uint64_t offset,
                                size_t length, unsigned access)
{
    MAY_FAIL(NULL);
    struct local_dm *dm = OUTER(given, struct local_dm, dm);
    if (check_access(pd, access) != 0)
        return NULL;
    if (!(access & IBV_ACCESS_ZERO_BASED) || offset > dm->length || length > dm->length - offset) {
        refuse(EINVAL, "a region of device memory must be zero-based, and inside it");
        return NULL;
    }
    model_enter();
    struct local_mr *mr = add_region(pd, (struct region){.access = access,
                                                         .length = length,
                                                         .address = dm->offset + offset,
                                                         .is_device_memory = true});
    mr->dm = dm;
    dm->users++;
    model_leave();
    return &mr->mr;
}

/* Without the flag to flush, the driver only queues the work, and here never gets to it. */
static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                     struct ibv_sge *pieces, uint32_t count)
{
    (void)advice;
    int cause = 0;
    model_enter();
    for (const struct ibv_sge *piece = pieces; piece < pieces + count && cause == 0; piece++) {
        if (!find_region(piece->lkey, pd->handle, piece->addr, piece->length, IBV_ACCESS_ON_DEMAND))
            cause = refuse(EINVAL, "advice for memory that is not paged on demand");
        else if (flags & IBV_ADVISE_MR_FLAG_FLUSH)
            region_of(piece->lkey)->is_absent = false;
    }
    model_leave();
    return cause;
}

void memory_operations(struct verbs_context *context)
{
    context->advise_mr = advise_mr;
    context->alloc_dm = alloc_dm;
    context->free_dm = free_dm;
    context->reg_dm_mr = reg_dm_mr;
}
