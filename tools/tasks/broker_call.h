/*
 * Business with the broker, each on a thread and a connection of its own, so that tasks keep moving
 * whatever the broker does.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "proto/tasks/udp_port.h"
#include "proto/wire.pb-c.h"

struct broker_call_request {
    const char *service;
    int wakeup_fd; /* an eventfd, which is rung when it has reported and when it has ended */
    bool waits_for_broker; /* with a broker that is away */
    uint64_t job_id;       /* the replica to get a passage to; or 0 to list the replicas */
    bool may_share_memory, may_send_datagrams, may_tunnel; /* the first that is possible is taken */
};

struct broker_call {
    struct broker_call_request request;
    pthread_t thread;
    int stop_fd;
    _Atomic bool has_reported, has_ended;
    _Atomic bool was_cut; /* its tunnel, while the executor still spoke */

    /* The report. */
    enum {
        BROKER_CALL_FAILED,
        BROKER_CALL_DONE,
        BROKER_CALL_TOO_LATE,         /* the replica has stopped meanwhile */
        BROKER_CALL_TRANSPORT_CLOSED, /* `way` cannot be had */
    } outcome;
    struct error error;
    struct arena arena;
    const JobList *replicas;
    const char *own_site;
    Transport transport;
    const TaskRoute *task_route;
    bool is_on_this_host;
    int socket; /* into the tunnel, for whoever reads the report to take; or -1 */
};

/* One that cannot start reports that at once. */
struct broker_call *broker_call_start(struct broker_call_request request);
/* Asks it to end soon. */
void broker_call_cancel(struct broker_call *call);
/* Waits for its end. */
void broker_call_free(struct broker_call *call);
