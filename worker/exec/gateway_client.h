/* Keeps the node's gpool-gateway running, from the first time that a client wants it. */
#pragma once

#include "base/error.h"

/* A zeroed one will take any free port, through the kernel. */
struct gateway_client {
    const char *interface; /* for AF_XDP, or NULL */
    uint32_t port;
    bool is_off, is_running;
    bool is_on_loopback; /* as the whole grid is */
    int requests_fd;
    uint16_t bound_port;
};

/* Starts it unless it runs. */
bool gateway_ensure_running(struct gateway_client *gateway, struct error *error);
