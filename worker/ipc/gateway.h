/* What passes between gpool-gateway and the worker and porters of its node. */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/reliable_udp.h"

/* Its one argument, if any, is the interface for AF_XDP. */
enum {
    /* A socket for packets. It first sends a `struct error`, which is empty if it runs. */
    GATEWAY_REQUESTS_FD = 0,
    GATEWAY_PORT_FD = 3
};

/* From a porter: expect this flow, and lead it to that executor. */
struct gateway_request {
    struct reliable_udp_secret secret;
    struct access_token grant;
    uint64_t job_id;
};
