/* What a test can ask of the verbs model, through dlsym. */
#ifndef TESTS_MODEL_COUNTERS_H
#define TESTS_MODEL_COUNTERS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MODEL_DEVICES = 8
};

/* Of this process. */
struct model_counters {
    int64_t queue_pairs; /* these three are what exists now */
    int64_t registered_bytes;
    int64_t device_memory_bytes;
    int64_t registrations;
    int64_t work_requests;
    int64_t doorbells;
    int64_t signalled;
    int64_t dc_requests;
    int64_t atomics;
    int64_t device_memory_atomics;
    int64_t on_demand_registrations;
    int64_t wire_bytes[MODEL_DEVICES]; /* of payload, by device */
    int64_t flow_labels;               /* as a set, modulo 63 */
    int64_t service_level; /* these four are of the latest reliable queue pair or address */
    int64_t traffic_class;
    int64_t pkey;
    int64_t ack_timeout;
    int64_t relaxed_registrations;
    int64_t address_handles;
    int64_t window_binds;
    int64_t multicasts;

    /* costs.c charges for each of these. */
    int64_t page_faults;
    int64_t arp_waits;
    int64_t arp_waits_of_main_thread;
    int64_t receivers_not_ready;
    int64_t destination_changes; /* behind a request to another peer that is still in flight */
    int64_t pcie_reads;          /* by the processor, of device memory */
    int64_t fetched_requests;    /* too long to go with their doorbell */
    int64_t fetched_payloads;    /* of up to 96 bytes, which were not inline */
    int64_t charged_nanoseconds;

    /* These three are since verbs_model_begin_count. */
    int64_t crossings; /* the longest chain of them that has led to something it has received */
    int64_t most_dc_in_flight; /* destinations */
    int64_t widest_key;        /* bytes that a key reached, of those that it has written with */
};

struct model_counters verbs_model_counters(void);

/* Whatever any process has sent so far no longer counts as a crossing. */
void verbs_model_begin_count(void);

/* The model clears this byte while this thread is inside it, so that a test which counts system
 * calls by PR_SET_SYSCALL_USER_DISPATCH leaves the model's out. */
void verbs_model_set_selector(volatile char *selector);

/* It is asked at the start of each call that can fail. */
void verbs_model_set_saboteur(bool (*must_fail)(const char *call));

#endif
