/* Opens a tunnel to one of the caller's jobs. */
#pragma once

#include "proto/net/tunnel.h"
#include "tools/client/client.h"

enum knock_manner {
    KNOCK_MENTIONS_WAITING = 1,
    KNOCK_WANTS_DATAGRAMS = 2,
    KNOCK_WAITS_FOR_START = 4 /* at the broker, instead of asking again and again */
};

enum knock_result {
    KNOCK_OPEN,
    KNOCK_ENDED, /* the job has */
    KNOCK_FAILED
};

/*
 * Waits until the job runs and its node can be reached. The tunnel takes the client's link: set its
 * `hear` and `context` first, and free it if it is open.
 */
enum knock_result client_knock(struct client *client, const JobRef *ref, struct tunnel *tunnel,
                               unsigned manners, struct error *error);
