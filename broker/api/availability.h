/* What the handlers that say where a user's job could start must do first. */
#pragma once

#include "broker/api/request.h"

/*
 * Asks workers whether they have an account for the sender, and starts the jobs that can start, so
 * that the core's answer is up to date. If it returns false, it has told the client to ask again.
 */
bool availability_prepare(const struct request *request);

/* Asks only the nodes of these GPUs, so that its cost does not depend on the number of others. */
bool availability_prepare_gpus(const struct request *request, const struct node_gpu *gpus,
                               size_t count);
