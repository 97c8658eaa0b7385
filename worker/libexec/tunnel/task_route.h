/* Gives a replica's owner a way to its executor, once that listens. A tunnel is good for one. */
#pragma once

#include "proto/net/tunnel.h"
#include "worker/ipc/tunnel.h"

struct task_route_request {
    Transport transport; /* none until it is asked for, and again once it is answered */
    uint32_t stream_id;
    bool was_made;
    int64_t pause_us;
};

void task_route_ask(struct task_route_request *request, const struct tunnel_helper_request *config,
                    struct tunnel *tunnel, uint32_t stream_id, const StreamRequest *asked);
/* Returns the steady time at which to call it again. */
int64_t task_route_pursue(struct task_route_request *request,
                          const struct tunnel_helper_request *config, struct tunnel *tunnel);
/* After the job's end: sends on what its executor wrote last, and waits for the owner to part. */
void task_route_drain(struct tunnel *tunnel);
