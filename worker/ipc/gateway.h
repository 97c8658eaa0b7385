/* What gpool-gateway exchanges with the worker and the gpool-tunnel processes of its node. */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/reliable_udp.h"

/* The descriptors that the gateway starts with. Its optional argument is the AF_XDP interface. */
enum {
    /* A packet socket. The gateway first sends a `struct error`, which is empty if it runs. */
    GATEWAY_REQUESTS_FD = 0,
    GATEWAY_PORT_FD = 3
};

/*
 * gpool-tunnel asks the gateway to expect a reliable UDP connection with this secret, and to join
 * it to the executor that the access token names.
 */
struct gateway_request {
    struct reliable_udp_secret secret;
    struct access_token grant;
    uint64_t job_id;
};
