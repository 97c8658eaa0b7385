/* A job's owner wants a tunnel to it. */
#pragma once

#include "worker/worker.h"

/* Starts a porter if the job's user has signed the knock, and otherwise answers it. */
void tunnels_handle_request(struct worker *worker, const TunnelRequest *tunnel_request);
