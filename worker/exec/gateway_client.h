/* Keeps the node's gpool-gateway running, from the first time that a client wants it. */
#pragma once

#include "base/error.h"

/* A zeroed one will take any free port, through the kernel. */
struct gateway_post {
    const char *interface; /* for AF_XDP, or NULL */
    uint32_t port;
    bool is_off, runs;
    bool is_on_loopback; /* as the whole grid is */
    int orders_fd;
    uint16_t bound_port;
};

/* Starts it unless it runs. */
bool gateway_ensure(struct gateway_post *post, struct error *error);
