/*
 * A call to the broker, which either lists a service's replicas or gets a route to one of them.
 * Each call has a thread and a connection of its own, so a slow broker never holds up the tasks. If
 * the route is a tunnel, the call's thread goes on to carry it.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "proto/tasks/udp_port.h"
#include "proto/wire.pb-c.h"

struct broker_call_request {
    const char *service;
    int wakeup_fd; /* an eventfd, written when the call has reported and when it has ended */
    bool waits_for_broker; /* whether to keep trying while the broker is away */
    uint64_t job_id;       /* the replica to get a route to, or 0 to list the replicas */
    /* The transports that are allowed. The first of them that is possible is taken. */
    bool may_share_memory, may_send_datagrams, may_tunnel;
};

struct broker_call {
    struct broker_call_request request;
    pthread_t thread;
    int stop_fd;
    _Atomic bool has_reported, has_ended;
    _Atomic bool was_cut; /* whether the tunnel broke before the executor had closed its end */

    /* The remaining fields are the call's report. Read them only once `has_reported` is set. */
    enum {
        BROKER_CALL_FAILED,
        BROKER_CALL_DONE,
        BROKER_CALL_TOO_LATE,         /* the replica has stopped meanwhile */
        BROKER_CALL_TRANSPORT_CLOSED, /* `transport` is not available */
    } outcome;
    struct error error;
    struct arena arena;
    const JobList *replicas;
    const char *own_site;
    Transport transport;
    const TaskRoute *task_route;
    bool is_on_this_host;
    /* The client's end of the tunnel, or -1. Whoever takes it sets this to -1. */
    int socket;
};

/* Never returns NULL. If the thread cannot start, the call reports a failure at once. */
struct broker_call *broker_call_start(struct broker_call_request request);
/* Asks the call to end, and does not wait for that. */
void broker_call_cancel(struct broker_call *call);
/* Waits for the call's thread to end, and frees the call. */
void broker_call_free(struct broker_call *call);
