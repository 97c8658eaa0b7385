/*
 * Starts the node's gpool-gateway, which receives the datagrams for replicas, when a client first
 * needs it, and again if it has died.
 */
#pragma once

#include "base/error.h"

/* A zeroed struct means any free port, without AF_XDP. */
struct gateway_client {
    const char *interface; /* for AF_XDP, or NULL */
    uint32_t port;         /* from --task-port; 0 for any */
    bool is_off, is_running;
    bool is_on_loopback; /* The broker listens on loopback only, so the gateway does too. */
    int requests_fd;     /* on which gpool-tunnel sends its requests to the gateway */
    uint16_t bound_port;
};

bool gateway_ensure_running(struct gateway_client *gateway, struct error *error);
/* Closes the gateway's socket, which makes it exit. */
void gateway_stop(struct gateway_client *gateway);
