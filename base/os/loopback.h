/* A TCP port on 127.0.0.1 that is meant for this process's own account. */
#pragma once

#include <netinet/in.h>

#include "base/alloc.h"

/* Returns a socket that does not block, or -1 with errno. A `*port` of 0 becomes a free one. */
int loopback_listen(uint16_t *port);
/* Other accounts can dial the port too. Returns whether `peer` is an open socket of this one's. */
bool loopback_peer_is_own(const struct sockaddr_in *peer, uint16_t local_port);
