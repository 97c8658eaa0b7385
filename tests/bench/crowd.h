/* Many members of a grid in one process, each with its own key and connection. */
#pragma once

#include "proto/auth/member.h"
#include "proto/net/connection.h"
#include "proto/net/join.h"

struct peer {
    struct member member;
    struct connection link;
    uint32_t number;
    int64_t dial_us;
};

struct crowd {
    struct peer *peers;
    uint32_t count;
    void (*hear)(struct peer *peer, struct arena *arena, const Message *message);
    void (*before_heartbeat)(struct peer *peer); /* or NULL */
    void *context;
    int epoll_fd;
    int64_t sweep_us;
};

void crowd_start(struct crowd *crowd, uint32_t count);
/* Loads the member from its folder, or joins with the token. Exits on failure. */
void crowd_enrol(struct crowd *crowd, uint32_t number, const char *folder,
                 struct join_request joining);
/* Waits a little, and hands over what has come. It dials and beats as a worker does. */
void crowd_step(struct crowd *crowd);
