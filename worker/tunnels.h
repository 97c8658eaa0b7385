/* Answers a user's request for a tunnel to a running job: for a shell, a port, input or tasks. */
#pragma once

#include "worker/attempt/worker_state.h"

/*
 * Starts a gpool-tunnel process, which answers the request, if the job's user or the job that
 * submitted it has signed the request. Otherwise it sends a refusal.
 */
void tunnels_handle_request(struct worker *worker, const TunnelRequest *request);
