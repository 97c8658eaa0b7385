/*
 * Business with the broker, each on a thread and a connection of its own, so that tasks keep moving
 * whatever the broker does.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "proto/tasks/udp_port.h"
#include "proto/wire.pb-c.h"

struct trip_order {
    const char *service;
    int bell;        /* an eventfd, which is rung when it has reported and when it has ended */
    bool is_patient; /* with a broker that is away */
    uint64_t job_id; /* the replica to get a passage to; or 0 to list the replicas */
    bool may_share_memory, may_send_datagrams, may_tunnel; /* the first that is possible is taken */
};

struct trip {
    struct trip_order order;
    pthread_t thread;
    int stop_fd;
    _Atomic bool has_reported, has_ended;
    _Atomic bool was_cut; /* its tunnel, while the executor still spoke */

    /* The report. */
    enum {
        TRIP_FAILED,
        TRIP_DONE,
        TRIP_TOO_LATE,   /* the replica has stopped meanwhile */
        TRIP_WAY_CLOSED, /* `way` cannot be had */
    } outcome;
    struct error error;
    struct arena arena;
    const JobList *replicas;
    const char *own_site;
    Way way;
    const Passage *passage;
    bool is_on_this_host;
    int socket; /* into the tunnel, for whoever reads the report to take; or -1 */
};

/* One that cannot start reports that at once. */
struct trip *trip_start(struct trip_order order);
/* Asks it to end soon. */
void trip_recall(struct trip *trip);
/* Waits for its end. */
void trip_free(struct trip *trip);
