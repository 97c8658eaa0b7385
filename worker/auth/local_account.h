/* An account of this machine, under which a job runs. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct account {
    const char *name, *home;
    uid_t uid;
    gid_t gid, *groups; /* `groups` is left empty for the worker's own account */
    int group_count;
    bool is_guest;     /* Its uid is from --guests. */
    bool is_sandboxed; /* It is a guest's, or its user is of another site. */
};

/* Fails unless the account exists, is not root, and is one that this process can switch to. */
bool local_account_check(const char *name, struct error *error);

/* Stands for the worker's own site where a fingerprint stands for another; see former_names.h. */
#define OWN_SITE "(own)"
/* Returns OWN_SITE or a fingerprint for a site's name in a former grid, or NULL if it meant none.
 */
typedef const char *site_resolver(void *context, const char *name);
