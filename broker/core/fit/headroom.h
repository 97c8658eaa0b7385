/*
 * Headroom is the cores and memory that a node keeps for its unused GPUs. For each of them, it is
 * the least that a job with one GPU and default sizes starts with. Jobs without GPUs must leave it.
 *
 * A job with GPUs may take the headroom even while the node is held for a job without GPUs. That
 * never delays the waiting job, because it need not leave what the jobs that overtook it have
 * taken.
 */
#pragma once

#include "broker/core/fit/fit_query.h"

/*
 * The headroom grows when a job with GPUs ends. This returns by how much for one allocation,
 * in thousandths of a core and of a MiB. Callers add these up and pass the sum as `growth`.
 */
struct amount headroom_growth(const struct fit_query *query, const struct allocation *allocation);
/* Returns the headroom that the job must leave on the group's node. */
struct amount headroom_to_leave(const struct fit_query *query, const struct gpu_group *group,
                                struct amount growth);
/* Returns the headroom that the job would have to leave if the node had no jobs. */
struct amount headroom_when_empty(const struct fit_query *query, const struct gpu_group *group);

/* Returns what the job takes of `room`. Its default sizes shrink to keep the other GPUs usable. */
struct amount headroom_size_job(const struct fit_query *query, const struct gpu_group *group,
                                struct amount room);
