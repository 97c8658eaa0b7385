/* Brings back what a job's --fetch names. */
#pragma once

#include "base/names.h"
#include "tools/client/client.h"

struct fetching {
    uint64_t job_id;
    const char *folder;
    bool folder_was_named; /* so it may take paths that cannot be shown to have been asked for */
    uint64_t files, bytes;
    bool is_partial;                           /* some stayed on the node */
    char absent_node[FULL_NAME_MAX_BYTES + 1]; /* is not waited for again */
    bool is_in_place;                          /* the job ran in its user's own directory */
};

/* Waits while the node is still bringing them to the broker. Harmless to repeat, and then resumes.
 */
bool outputs_fetch(struct client *client, struct fetching *fetching, struct error *error);
