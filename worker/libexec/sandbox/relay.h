/*
 * Relays the two kinds of connection that must cross a sandbox's boundary: from the job to a broker
 * on the same node, and from the node's clients to a replica's abstract socket.
 */
#pragma once

#include "worker/ipc/sandbox.h"
#include "worker/sandbox/namespaces.h"

enum {
    RELAY_BROKER_ADDRESSES = 2
};

struct relay {
    const struct sandbox_request *request;
    int broker_fds[RELAY_BROKER_ADDRESSES]; /* listening inside, or -1 */
    int service_fd;                         /* listening outside once the replica does, or -1 */
    int socket_source;
};

/* This needs the worker's privileges, and relay_run does not. */
struct relay relay_open(const struct sandbox_request *request, const struct namespaces *namespaces,
                        pid_t init);
/* Returns once `alive_fd` has hung up, and the bytes in transit have been forwarded. */
void relay_run(struct relay *relay, int alive_fd);
