/*
 * Whether this node can take jobs, and how loaded and how far from the broker it is. A fault needs
 * no operator: the node takes jobs again when its cause is gone. node_report.h tells the broker.
 */
#pragma once

#include "base/error.h"

struct store;
struct worker;

/* All times are by the steady clock. */
struct health {
    struct error launch_fault; /* why the last launch failed */
    int64_t launch_fault_until_us;
    bool disk_is_full;
    int64_t next_disk_check_us;
    bool ignores_load;
    uint32_t overload_percent; /* by how much the load average exceeds the number of cores */
    int64_t round_trip_us;     /* to the broker, smoothed; 0 if unknown */

    bool must_report; /* Something has changed that must not wait for the next heartbeat. */
    /* What the broker was last told. */
    struct {
        struct error fault;
        uint64_t gpus_version;
        int64_t round_trip_us;
    } reported;
};

/* Returns why the node can take no job, or "" if it can take jobs. */
const char *health_fault(const struct worker *worker);
void health_check_disk(struct health *health, struct store *attempt_store);
void health_check_load(struct health *health);
/* Sets the node aside for some seconds, or until health_clear_launch_fault. */
void health_note_launch_fault(struct health *health, const char *cause);
void health_clear_launch_fault(struct health *health);
/* Call this when the broker has answered a message that was sent at `sent_us`. */
void health_note_round_trip(struct health *health, int64_t sent_us);
/* Has the next report include the inventory, and go out at once. */
void health_note_inventory_change(struct health *health);
