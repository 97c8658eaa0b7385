/* A sandbox's network: its own loopback, and a way out through slirp4netns. */
#pragma once

#include "base/error.h"
#include "worker/sandbox/namespaces.h"

/* A range that is reserved for benchmarks, so that it hides no real machine. */
#define NETWORK_RANGE "198.19.255.0/24"
/* slirp4netns gives the sandbox this address. */
#define NETWORK_OWN_ADDRESS "198.19.255.100"
/* slirp4netns passes queries at this address on to the node's name server, even on loopback. */
#define NETWORK_NAME_SERVER "198.19.255.3"

/*
 * Starts the network, which lasts until `alive_fd` hangs up. Inside the sandbox, the node's own
 * addresses lead to the sandbox itself. So the ranks of a job meet at the node's name as usual, and
 * no port of the node can be reached.
 */
bool network_start(const struct namespaces *namespaces, int alive_fd, struct error *error);
/*
 * Call it inside the sandbox, once the job's processes have ended. What they sent to other machines
 * would be lost with the sandbox, so this waits until it has left or `stop_fd` is readable.
 */
void network_flush(int stop_fd);
