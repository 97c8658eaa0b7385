/*
 * Opens a tunnel (proto/net/tunnel.h) to one of the user's jobs, and verifies the node that
 * answers.
 */
#pragma once

#include "proto/net/tunnel.h"
#include "tools/client/client.h"

enum tunnel_option {
    TUNNEL_MENTIONS_WAITING = 1,
    TUNNEL_WANTS_DATAGRAMS = 2,
    TUNNEL_WAITS_FOR_START = 4 /* let the broker hold the request, instead of polling */
};

enum tunnel_result {
    TUNNEL_OPENED,
    TUNNEL_JOB_ENDED,
    TUNNEL_FAILED
};

/*
 * Waits until the job runs and its node can be reached. `options` is a mask of enum tunnel_option.
 * The tunnel takes over the client's connection. Set the tunnel's callback and `context` first, and
 * free the tunnel if the result is TUNNEL_OPENED. Unless `service` is NULL, the job must be one of
 * that service's replicas.
 */
enum tunnel_result client_open_tunnel(struct client *client, const JobRef *ref, const char *service,
                                      struct tunnel *tunnel, unsigned options, struct error *error);
