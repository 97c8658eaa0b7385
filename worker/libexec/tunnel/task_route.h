/* Gives a replica's owner a way to its executor, once that listens. A tunnel is good for one. */
#pragma once

#include "proto/net/tunnel.h"
#include "worker/ipc/tunnel.h"

struct passage_request {
    Way way; /* none until it is asked for, and again once it is answered */
    uint32_t stream_id;
    bool was_made;
    int64_t pause_us;
};

void passage_ask(struct passage_request *request, const struct porter_order *order,
                 struct tunnel *tunnel, uint32_t stream_id, const StreamRequest *asked);
/* Returns the steady time at which to call it again. */
int64_t passage_pursue(struct passage_request *request, const struct porter_order *order,
                       struct tunnel *tunnel);
/* After the job's end: sends on what its executor wrote last, and waits for the owner to part. */
void passage_drain(struct tunnel *tunnel);
