/* The queue in a fraction of the bytes and the time, for those who show only a row of each job. */
#pragma once

#include "tools/client/client.h"

/*
 * Like client_list_jobs for all unfinished jobs. One that has never started has only its id, user,
 * name, ordinal, reason, GPUs, time limit and place in an array.
 */
bool client_list_briefly(struct client *client, struct arena *arena, struct job_listing *listing,
                         struct error *error);
