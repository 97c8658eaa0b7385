/*
 * A service's replicas, and a route to each. The set finds the replicas, gets grants of access to
 * them and renews those, and tries the next kind of link when one fails. After the first listing,
 * it asks the broker only while there are unanswered tasks.
 */
#pragma once

#include "proto/tasks/framer.h"
#include "tools/tasks/balancer.h"
#include "tools/tasks/broker_call.h"
#include "tools/tasks/window.h"

/* The kinds of link. TASK_LINK_AUTO tries the others in this order. */
enum task_link {
    TASK_LINK_AUTO,
    TASK_LINK_RING,
    TASK_LINK_XDP,
    TASK_LINK_UDP,
    TASK_LINK_ZMQ,
    TASK_LINK_COUNT
};

extern const char *const task_link_names[TASK_LINK_COUNT];

struct replica {
    struct replica_load load;
    uint64_t job_id, served;
    uint32_t serial; /* of the job's current attempt */
    bool is_running, is_of_own_site;
    unsigned failed_links; /* a bit for each kind of link that has failed */
    unsigned failures;     /* since a route to it last worked */
    struct error last_error;
    int64_t request_us; /* the earliest time to ask for its next route */
    struct broker_call *call;
    /*
     * Tasks are sent over `current`. `pending` is a new route whose executor has not yet proved
     * itself. Either may be NULL.
     */
    struct route *current, *pending;
};

/*
 * A connection to a replica under one grant. Once a newer route has replaced it, it stays open
 * until its tasks are answered.
 */
struct route {
    struct framer framer;
    struct sent_tasks sent;
    struct replica *replica;
    enum task_link link;
    struct hash proof; /* what the real executor sends in its FRAME_HELLO */
    int64_t renew_us;
    struct broker_call *call; /* the call that carries its tunnel, or NULL */
};

struct replica_set {
    char *service, *interface;
    enum task_link wanted;
    bool is_verbose;
    struct pollfd wakeup; /* the eventfd that the calls to the broker write to */
    VEC(struct replica *) replicas;
    VEC(struct replica_load *) loads; /* the replicas' loads, in the same order */
    VEC(struct route *) routes;
    VEC(struct broker_call *) cancelled_calls; /* each is freed once its thread has ended */
    struct udp_port *ports[TASK_LINK_COUNT];   /* for XDP and UDP, opened on first use */
    bool lacks_xdp;
    struct broker_call *list_call; /* the call that is listing the replicas, or NULL */
    /*
     * When to list the replicas next, the growing pause between listings, and when to call
     * replica_set_update next.
     */
    int64_t list_us, list_pause_us, due_us;
    int64_t log_wait_us;            /* when to tell the user that no replica has been reached yet */
    struct error no_replica_reason; /* why there is no replica to wait for, or empty */
};

/* Lists the replicas, and fails if there are none. The set must be closed even after a failure. */
bool replica_set_open(struct replica_set *set, const char *service, enum task_link wanted,
                      const char *interface, struct error *error);
void replica_set_close(struct replica_set *set);
/*
 * Handles the broker's replies, and starts the calls that are due. Call it when `wakeup` is
 * readable, and at `due_us`. Returns false if no replica can serve tasks any more.
 */
bool replica_set_update(struct replica_set *set, int64_t now_us, struct error *error);
/* Makes a pending route its replica's current one, once the executor has sent its proof. */
void replica_set_activate_route(struct replica_set *set, struct route *route);

enum route_end {
    ROUTE_END_ORDERLY, /* its grant has expired, or it is no longer needed */
    ROUTE_END_LOADING, /* its replica is still loading, and another is ready */
    ROUTE_END_REPLICA_DIED,
    ROUTE_END_LINK_BROKE
};
/* Closes and frees the route at `index` in `routes`. Requeue its tasks first. */
void replica_set_close_route(struct replica_set *set, size_t index, enum route_end end);
