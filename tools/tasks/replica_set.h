/*
 * A service's replicas, and a link to each: finds them, gets grants and renews them, and goes on to
 * the next link when one fails. It asks the broker only while there are tasks.
 */
#pragma once

#include "proto/tasks/framer.h"
#include "tools/tasks/balancer.h"
#include "tools/tasks/broker_call.h"
#include "tools/tasks/window.h"

/* In the order in which they are tried. */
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
    uint32_t serial; /* of its attempt */
    bool is_running, is_of_own_site, counts_lines;
    unsigned failed_links; /* a bit for each link that has failed it */
    unsigned failures;
    struct error last_error; /* of the last */
    int64_t request_us;      /* when it may next get a grant */
    struct broker_call *call;
    struct route *current, *pending; /* either may be NULL */
};

/* What one grant is used for. It outlasts the next one's start by the tasks that it has. */
struct route {
    struct framer framer;
    struct sent_tasks sent;
    struct replica *replica;
    enum task_link link;
    struct hash proof;
    int64_t renew_us;
    struct broker_call *call; /* that carries a tunnel, or NULL */
};

struct replica_set {
    char *service, *interface;
    enum task_link wanted;
    bool is_verbose;
    struct pollfd wakeup;
    VEC(struct replica *) replicas;
    VEC(struct replica_load *) loads; /* theirs */
    VEC(struct route *) routes;
    VEC(struct broker_call *) cancelled_calls;
    struct udp_port *ports[TASK_LINK_COUNT]; /* for the two with datagrams, once they are used */
    bool lacks_xdp;
    struct broker_call *list_call;
    int64_t list_us, list_pause_us, due_us;
    int64_t log_wait_us;
    struct error no_replica_reason; /* why there is no replica to wait for; or empty */
};

/* Lists the replicas, and fails if there are none. Close it either way. */
bool replica_set_open(struct replica_set *set, const char *service, enum task_link wanted,
                      const char *interface, struct error *error);
void replica_set_close(struct replica_set *set);
/* Call it when the bell has rung, and at `due_us`. False if no task can be served any more. */
bool replica_set_update(struct replica_set *set, int64_t now_us, struct error *error);
/* The executor has shown its proof. */
void replica_set_activate_route(struct replica_set *set, struct route *route);

enum route_end {
    ROUTE_END_ORDERLY,
    ROUTE_END_LOADING,
    ROUTE_END_REPLICA_DIED,
    ROUTE_END_LINK_BROKE
};
/* Frees a route whose line is empty. */
void replica_set_close_route(struct replica_set *set, size_t index, enum route_end end);
