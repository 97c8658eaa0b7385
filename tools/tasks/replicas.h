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
    unsigned barred; /* a bit for each link that has failed it */
    unsigned failures;
    struct error why;          /* of the last */
    int64_t tunnel_request_us; /* when it may next get a grant */
    struct broker_call *call;
    struct route *current, *coming; /* either may be NULL */
};

/* What one grant is used for. It outlasts the next one's start by the tasks that it has. */
struct route {
    struct framer framer;
    struct task_line line;
    struct replica *replica;
    enum task_link link;
    struct hash proof;
    int64_t renew_us;
    struct broker_call *call; /* that carries a tunnel, or NULL */
};

struct replica_set {
    char *service, *interface;
    enum task_link wanted;
    bool is_chatty;
    struct pollfd bell;
    VEC(struct replica *) replicas;
    VEC(struct replica_load *) replica_loads; /* theirs */
    VEC(struct route *) routes;
    VEC(struct broker_call *) leaving;
    struct udp_port *ports[TASK_LINK_COUNT]; /* for the two with datagrams, once they are used */
    bool lacks_xdp;
    struct broker_call *scout;
    int64_t scout_us, scout_pause_us, due_us;
    int64_t mention_us;
    struct error absence; /* why there is no replica to wait for; or empty */
};

/* Lists the replicas, and fails if there are none. Close it either way. */
bool replica_set_open(struct replica_set *set, const char *service, enum task_link wanted,
                      const char *interface, struct error *error);
void replica_set_close(struct replica_set *set);
/* Call it when the bell has rung, and at `due_us`. False if no task can be served any more. */
bool replica_set_tend(struct replica_set *set, int64_t now_us, struct error *error);
/* The executor has shown its proof. */
void replica_set_welcome(struct replica_set *set, struct route *route);

enum parting {
    PARTING_IN_PEACE,
    PARTING_WHILE_LOADING,
    PARTING_BY_DEATH,
    PARTING_BY_BREAK
};
/* Frees a route whose line is empty. */
void replica_set_part(struct replica_set *set, size_t index, enum parting parting);
