/*
 * Headroom is the cores and memory that a node keeps for its unused GPUs: for each of them, the
 * least that a job with one GPU and default sizes starts with. Jobs without GPUs must leave it.
 *
 * A job with GPUs may take the headroom even while a job without GPUs has reserved the node. That
 * never delays the waiting job, because it need not leave what the jobs that overtook it have
 * taken.
 */
#pragma once

#include "broker/core/fit/fit_query.h"

/*
 * The headroom grows when jobs with GPUs end. This gives one job's part in that, also in
 * thousandths. Callers add these up and pass the sum as `growth`.
 */
struct amount headroom_growth(const struct fit_query *query, const struct run *run,
                              const struct node *node);
/* What the job must leave on the bank's node. */
struct amount headroom_to_leave(const struct fit_query *query, const struct gpu_group *group,
                                struct amount growth);
/* The same if the node had no jobs. */
struct amount headroom_when_empty(const struct fit_query *query, const struct gpu_group *group);

/* What a job takes of `room`. Its default sizes shrink, so that the other GPUs stay usable. */
struct amount headroom_size_job(const struct fit_query *query, const struct gpu_group *group,
                                struct amount room);
