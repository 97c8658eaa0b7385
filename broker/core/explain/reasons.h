/*
 * Why a job waits, as one word. The words are Slurm's where Slurm has one, since scripts read them.
 */
#pragma once

#include "broker/core/model/state.h"

/*
 * Returns "NotLent", "NoDirectory" or "NoDiskSpace" if such obstacles keep the job off every open
 * node that is large enough and is in its --nodelist, if it has one. Otherwise returns NULL.
 */
const char *reasons_for_unusable_nodes(struct core *core, struct job *job, int64_t now_us);

/* Returns the word for a job that is not running. Call queue_refresh first. */
const char *reasons_for_waiting(struct core *core, struct job *job, int64_t now_us);
