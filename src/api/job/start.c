/* Starts a job: tutti_init. */
#include <stdlib.h>

#include "api/check.h"
#include "api/job.h"
#include "api/job/transports.h"
#include "api/report/trace.h"
#include "base/rounding.h"
#include "progress/helper.h"
#include "progress/jobs.h"
#include "topo/switch.h"

#define DEFAULT_LOST_AFTER 120.0 /* seconds */
#define KNOWN_FLAGS                                                                                \
    (TUTTI_WITH_PROGRESS_THREAD | TUTTI_OUTWAITS_SILENCE | TUTTI_WITH_BACKUP_THREAD |              \
     TUTTI_REPORTS_FORMS)

/* Every rank learns this record of every other at the start. */
struct introduction {
    uint64_t settings;
    uint64_t tuning;
    uint64_t cache_bytes;
    uint16_t may_have_gpu;
    uint16_t wants_report;
    uint32_t processor; /* its row; under an emulator, the ranks of a node can differ in that */
};

const char *tutti_version(void)
{
    return PACKAGE_VERSION;
}

/* A caller's struct may be from an older header, which lacks fields, or from a newer one. */
static tutti_status read_options(const tutti_options *given, tutti_options *options)
{
    *options = (tutti_options){0};
    if (!given)
        return TUTTI_OK;
    if (given->struct_size < sizeof given->struct_size || given->struct_size > 4 * TT_KIB)
        return TT_FAIL(TUTTI_ERR_ARGUMENT,
                       "tutti_init: options->struct_size is %zu, not sizeof(tutti_options)",
                       given->struct_size);
    for (size_t i = sizeof *options; i < given->struct_size; i++)
        if (((const char *)given)[i] != 0)
            return TT_FAIL(TUTTI_ERR_ARGUMENT,
                           "tutti_init: Tutti %s does not know all these options", PACKAGE_VERSION);
    memcpy(options, given, tt_min(given->struct_size, sizeof *options));
    if (options->flags & ~(unsigned long long)KNOWN_FLAGS)
        return TT_REFUSE("tutti_init: Tutti %s does not know all these flags", PACKAGE_VERSION);
    return TUTTI_OK;
}

static tutti_status prepare(struct tt_job *job, const tutti_options *options,
                            struct introduction *mine)
{
    int size = job->boot->size;
    if (job->boot->rank == 0)
        tt_settings_warn_of_unknown();
    TT_TRY(tt_settings_load_with(&job->settings, options->settings));
    TT_TRY(tt_plan_check_forced(&job->settings.forced));
    job->engine.model = tt_model_default();
    if (*job->settings.tuning_file)
        TT_TRY(tt_model_load(&job->engine.model, job->settings.tuning_file));
    job->simd = tt_simd_available(job->settings.widest_simd);
    job->kernels = tt_kernels_for(job->simd);

    job->watchdog.has_left = calloc((size_t)size, sizeof *job->watchdog.has_left);
    if (!job->watchdog.has_left)
        return TT_NO_MEMORY("the table of ranks");
    TT_TRY(tt_net_create(job->boot->rank, size, job->settings.peer_cache, &job->engine.net));
    TT_TRY(tt_trace_open(job));
    mine->settings = tt_settings_fingerprint(&job->settings);
    mine->tuning = tt_model_fingerprint(&job->engine.model);
    mine->cache_bytes = tt_host_cache_bytes();
    mine->processor = (uint32_t)(tt_this_processor() - tt_processors);
    mine->may_have_gpu = tt_cuda_is_loaded() || tt_cuda_may_come();
    mine->wants_report = job->settings.report;
    job->statistics.has_row_for_each_form = options->flags & TUTTI_REPORTS_FORMS;
    if (!job->settings.has_lost_after && !(options->flags & TUTTI_OUTWAITS_SILENCE))
        job->settings.lost_after = DEFAULT_LOST_AFTER;

    job->progress.idle = options->idle;
    job->progress.idle_context = options->idle_context;
    job->progress.interrupt = options->interrupt;
    job->progress.interrupt_context = options->interrupt_context;
    tt_net_on_wait(job->engine.net, tt_watchdog_await_cancellation, &job->watchdog);
    bool moves_requests =
        job->settings.progress_thread || (options->flags & TUTTI_WITH_PROGRESS_THREAD);
    bool is_backup = !moves_requests && (options->flags & TUTTI_WITH_BACKUP_THREAD);
    return tt_helper_start(&job->progress, moves_requests, is_backup);
}

static tutti_status compare(const struct tt_job *job, int rank, const struct introduction *theirs,
                            const struct introduction *first)
{
    const char *difference = NULL;
    if (theirs->settings != first->settings)
        difference = "differ in one of " TT_SHARED_SETTINGS
                     "; mpirun passes a variable to other nodes only with -x";
    else if (theirs->tuning != first->tuning)
        difference =
            "read different figures from the file in TUTTI_TUNING, or only one has that variable";
    else
        return TUTTI_OK;
    return TT_FAIL(TUTTI_ERR_SETTING, "rank %d (%s) and rank 0 (%s) %s", rank,
                   tt_directory_host(&job->directory, rank)->name,
                   tt_directory_host(&job->directory, 0)->name, difference);
}

/* Every rank reads the same records, and so comes to the same verdict. */
static tutti_status meet(struct tt_job *job, struct tt_field introductions)
{
    const struct tt_directory *directory = &job->directory;
    const struct introduction *first = tt_boot_read(job->boot, introductions, 0);
    struct tt_node_traits *node = &job->engine.node;
    node->is_oversubscribed = directory->is_oversubscribed;
    node->is_any_oversubscribed = directory->is_any_oversubscribed;
    node->cores = directory->node_cores;
    node->cache_bytes = SIZE_MAX;
    size_t last_row = 0;
    for (int rank = 0; rank < job->boot->size; rank++) {
        const struct introduction *theirs = tt_boot_read(job->boot, introductions, rank);
        TT_TRY(compare(job, rank, theirs, first));
        job->gpus.may_exist |= theirs->may_have_gpu != 0;
        if (!tt_is_neighbour(directory, rank))
            continue;
        last_row = tt_max(last_row, theirs->processor % TT_PROCESSORS);
        node->cache_bytes = tt_min(node->cache_bytes, theirs->cache_bytes);
    }
    node->processor = &tt_processors[last_row];
    job->is_reported = first->wants_report;
    return TUTTI_OK;
}

/* The first round finds the nodes. */
static tutti_status find_nodes(struct tt_job *job, const tutti_options *options)
{
    struct tt_boot *boot = job->boot;
    struct tt_directory *directory = &job->directory;
    /* A bad setting is reported later, to all ranks. A few are wanted before that can be done. */
    tt_settings_load_with(&job->settings, options->settings);
    boot->timeout = job->settings.timeout;
    boot->late_after = job->settings.late_after;
    boot->interrupt = options->interrupt;
    boot->interrupt_context = options->interrupt_context;
    uint64_t leaf_switch = tt_switch_of_host(job->settings.switches);
    boot->leaf_switch = leaf_switch ? leaf_switch : boot->leaf_switch;
    int addresses = boot->size > 1 ? tt_count_addresses(&job->settings.tcp) : 0;
    TT_TRY(tt_directory_open(directory, boot, &job->arena, addresses));
    job->addresses = (struct tt_address_book){directory, .settings = &job->settings.tcp};
    job->engine.rank = boot->rank;
    job->engine.directory = directory;
    job->engine.settings = &job->settings;
    return TUTTI_OK;
}

/* The second round carries all that the ranks must know of each other. */
static tutti_status introduce(struct tt_job *job, const tutti_options *options,
                              struct tt_offers *offers)
{
    struct tt_boot *boot = job->boot;
    struct introduction mine = {0};
    struct tt_ballot prepared;
    /* Ranks must come to the same figures of the cost model, however they round. */
    femode_t programs = tt_rounding_reset();
    tt_boot_vote(boot, prepare(job, options, &mine), &prepared);
    tt_rounding_restore(programs);
    struct tt_field introductions = tt_boot_post(boot, &mine, sizeof mine);
    job->transport_context = (struct tt_transport_context){
        job->engine.net,   boot,           &job->settings, &job->directory, job->directory.secret,
        &job->engine.heap, &job->addresses};
    tt_transports_offer(job, offers, prepared.own.status == TUTTI_OK);
    TT_TRY(tt_boot_exchange(boot));
    tt_directory_complete(&job->directory);
    TT_TRY(tt_boot_count(boot, &prepared));
    return meet(job, introductions);
}

static tutti_status start(struct tt_job *job, const tutti_options *options)
{
    TT_TRY(find_nodes(job, options));
    struct tt_offers offers = {0};
    tutti_status status = introduce(job, options, &offers);
    if (status == TUTTI_OK)
        status = tt_transports_choose(job, &offers);
    tt_offers_close(&offers);
    TT_TRY(status);
    tt_boot_end(job->boot);
    tt_helper_release(&job->progress);
    tt_jobs_add(&job->progress);
    if (job->is_reported)
        tt_profile_open(job);
    return TUTTI_OK;
}

/* Initialises each layer far enough for tt_job_destroy to undo it, wherever the start then fails.
 */
static void init(struct tt_job *job)
{
    job->arena.fd = -1;
    pthread_mutex_init(&job->engine.lock, NULL);
    tt_list_init(&job->engine.spare_pipelines);
    tt_heap_init(&job->engine.heap, &job->arena);
    tt_gpus_init(&job->gpus);
    tt_watchdog_init(&job->watchdog, &job->engine);
    job->progress = (struct tt_progress){&job->engine, &job->watchdog, .gpus = &job->gpus};
    tt_list_init(&job->progress.active);
    tt_list_init(&job->progress.detached);
    pthread_mutex_init(&job->statistics.lock, NULL);
    tt_list_init(&job->windows);
    tt_list_init(&job->requests);
    tt_list_init(&job->spare_requests);
}

tutti_status tutti_init(const tutti_options *options, tutti_comm **world)
{
    if (!world)
        return TT_NULL_ARGUMENT("tutti_init", "world");
    *world = NULL;
    tutti_options complete;
    TT_TRY(read_options(options, &complete));
    tt_forks_watch();
    struct tt_job *job = calloc(1, sizeof *job);
    if (!job)
        return TT_NO_MEMORY("the job");
    init(job);
    tutti_status status = tt_boot_open(&complete, &job->boot);
    if (status == TUTTI_OK)
        status = start(job, &complete);
    if (status == TUTTI_OK) {
        *world = job->world;
        return TUTTI_OK;
    }
    struct tt_failure failure;
    tt_failure_keep(&failure, status);
    /* Whatever else failed after the bootstrap did, failed because of that. */
    if (job->boot && job->boot->failure.status != TUTTI_OK)
        failure = job->boot->failure;
    tt_job_destroy(job);
    return tt_failure_raise(&failure);
}
