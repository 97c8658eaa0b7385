/*
 * Gives a replica's user a route to its executor, once that listens. A tunnel may ask for one
 * route.
 */
#pragma once

#include "proto/net/tunnel.h"
#include "worker/ipc/tunnel.h"

struct task_route_request {
    Transport transport; /* NONE unless a request is waiting for its answer */
    uint32_t stream_id;
    bool was_made;
    int64_t pause_us;
};

/* Refuses the request at once, or leaves it for task_route_poll. */
void task_route_ask(struct task_route_request *request, const struct tunnel_helper_request *config,
                    struct tunnel *tunnel, uint32_t stream_id, const StreamRequest *asked);
/*
 * Answers the request if the executor listens. Returns the steady time at which to call it again.
 */
int64_t task_route_poll(struct task_route_request *request,
                        const struct tunnel_helper_request *config, struct tunnel *tunnel);
/* At the job's end, forwards the executor's last results and waits for the user to disconnect. */
void task_route_drain(struct tunnel *tunnel);
