/* Preloaded, this answers PMIX_SWITCH_PEERS as a launcher does that knows the fabric. Ranks take
 * turns on two switches. */
#include <dlfcn.h>
#include <pmix.h>

typedef pmix_status_t get_fn(const pmix_proc_t *, const char *, const pmix_info_t *, size_t,
                             pmix_value_t **);

static pmix_info_t *make_infos(pmix_value_t *array, size_t count)
{
    array->type = PMIX_DATA_ARRAY;
    array->data.darray = calloc(1, sizeof *array->data.darray);
    *array->data.darray = (pmix_data_array_t){PMIX_INFO, count, calloc(count, sizeof(pmix_info_t))};
    return array->data.darray->array;
}

static void set_text(pmix_info_t *info, const char *key, const char *text)
{
    snprintf(info->key, sizeof info->key, "%s", key);
    info->value = (pmix_value_t){PMIX_STRING, .data.string = strdup(text)};
}

pmix_status_t PMIx_Get(const pmix_proc_t *proc, const char key[], const pmix_info_t info[],
                       size_t ninfo, pmix_value_t **val)
{
    if (!key || strcmp(key, PMIX_SWITCH_PEERS) != 0)
        return ((get_fn *)dlsym(RTLD_NEXT, "PMIx_Get"))(proc, key, info, ninfo, val);
    *val = calloc(1, sizeof **val);
    pmix_info_t *device = make_infos(*val, 1);
    snprintf(device->key, sizeof device->key, "%s", PMIX_SWITCH_PEERS);
    pmix_info_t *facts = make_infos(&device->value, 3);
    set_text(&facts[0], PMIX_DEVICE_ID, "nic0");
    set_text(&facts[1], PMIX_FABRIC_SWITCH, proc->rank % 2 ? "odd" : "even");
    set_text(&facts[2], PMIX_SWITCH_PEERS, proc->rank % 2 ? "1,3,5,7" : "0,2,4,6");
    return PMIX_SUCCESS;
}
