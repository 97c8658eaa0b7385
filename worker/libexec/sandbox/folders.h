/* Which folders of the node a guest does not see, and which it sees within those. */
#pragma once

#include "base/arena.h"
#include "worker/ipc/sandbox.h"

/* If two rules are for one path, the use that is listed first here wins. */
enum folder_use {
    FOLDER_TEMPORARY, /* replaced by a folder of the job's own */
    FOLDER_HIDDEN,
    FOLDER_SCRATCH, /* hidden, but a job may be submitted from a folder within it */
    FOLDER_WRITABLE,
    FOLDER_READ_ONLY
};

struct folder_rule {
    const char *path;
    enum folder_use use;
    const char *source; /* what is mounted there, unless it is hidden */
};

struct folder_plan {
    struct arena arena;
    VEC(struct folder_rule) rules;
};

/* Makes the rules. Each folder comes before those within it, and no rule is redundant. */
void folders_plan(struct folder_plan *plan, const struct sandbox_request *request);
/* The innermost rule at or above this path, or NULL. */
const struct folder_rule *folders_rule_for(const struct folder_plan *plan, const char *path);
