/* Checks how all the jobs of an array or batch ended, with a few signature checks in all. */
#pragma once

#include "tools/client/signed_job.h"

struct group_endings {
    uint64_t
        failure_count; /* the jobs that did not complete, including those that have not ended */
    uint32_t highest_exit_code;
};

/*
 * Asks the broker for the endings of `count` jobs of a sealed submission, from `first` on. Fails
 * unless ending_check would accept each of them.
 */
bool group_endings_check(struct client *client, const struct signed_job *first, uint32_t count,
                         struct group_endings *out, struct error *error);
