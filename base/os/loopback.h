/* A TCP port on 127.0.0.1 that is meant for this process's own account. */
#pragma once

#include <netinet/in.h>

#include "base/alloc.h"

/*
 * Returns a non-blocking socket, or -1 with errno set. If `*port` is 0, it is set to a free port.
 */
int loopback_listen(uint16_t *port);
/*
 * Returns whether `peer` is an open socket of this process's account. Check each connection with
 * it, since other accounts can connect to the port too.
 */
bool loopback_peer_is_own(const struct sockaddr_in *peer, uint16_t local_port);
