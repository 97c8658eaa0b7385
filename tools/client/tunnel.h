/* Opens a tunnel to one of the caller's jobs. */
#pragma once

#include "proto/net/tunnel.h"
#include "tools/client/client.h"

enum tunnel_option {
    TUNNEL_MENTIONS_WAITING = 1,
    TUNNEL_WANTS_DATAGRAMS = 2,
    TUNNEL_WAITS_FOR_START = 4 /* at the broker, instead of asking again and again */
};

enum tunnel_result {
    TUNNEL_OPENED,
    TUNNEL_JOB_ENDED, /* the job has */
    TUNNEL_FAILED
};

/*
 * Waits until the job runs and its node can be reached. The tunnel takes the client's link: set its
 * `hear` and `context` first, and free it if it is open.
 */
enum tunnel_result client_open_tunnel(struct client *client, const JobRef *ref,
                                      struct tunnel *tunnel, unsigned options, struct error *error);
