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
    struct pace pace;
    uint64_t job_id, served;
    uint32_t serial; /* of its attempt */
    bool is_running, is_of_own_site, counts_lines;
    unsigned barred; /* a bit for each link that has failed it */
    unsigned failures;
    struct error why; /* of the last */
    int64_t knock_us; /* when it may next get a grant */
    struct trip *trip;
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
    struct trip *trip; /* that carries a tunnel, or NULL */
};

struct roster {
    char *service, *interface;
    enum task_link wanted;
    bool is_chatty;
    struct pollfd bell;
    VEC(struct replica *) replicas;
    VEC(struct pace *) paces; /* theirs */
    VEC(struct route *) routes;
    VEC(struct trip *) leaving;
    struct port *ports[TASK_LINK_COUNT]; /* for the two with datagrams, once they are used */
    bool lacks_xdp;
    struct trip *scout;
    int64_t scout_us, scout_pause_us, due_us;
    int64_t mention_us;
    struct error absence; /* why there is no replica to wait for; or empty */
};

/* Lists the replicas, and fails if there are none. Close it either way. */
bool roster_open(struct roster *roster, const char *service, enum task_link wanted,
                 const char *interface, struct error *error);
void roster_close(struct roster *roster);
/* Call it when the bell has rung, and at `due_us`. False if no task can be served any more. */
bool roster_tend(struct roster *roster, int64_t now_us, struct error *error);
/* The executor has shown its proof. */
void roster_welcome(struct roster *roster, struct route *route);

enum parting {
    PARTING_IN_PEACE,
    PARTING_WHILE_LOADING,
    PARTING_BY_DEATH,
    PARTING_BY_BREAK
};
/* Frees a route whose line is empty. */
void roster_part(struct roster *roster, size_t index, enum parting parting);
