/*
 * Turns the full names in the broker's replies into the local names of the user's site; see
 * proto/model/names.h. client_ask does this for each reply, so no command has to.
 */
#pragma once

#include "proto/model/names.h"
#include "proto/wire.pb-c.h"

/* Changes the reply in place. It must have been unpacked into `arena`. */
void local_names_apply(struct arena *arena, struct naming naming, Message *reply);

/*
 * Inside a job, its variables name its node without a site, or by the host's name. If `typed` is
 * one of those, this returns the node's local name for a user of `own_site`, and otherwise `typed`.
 */
char *local_name_of_job_node(struct arena *arena, const char *own_site, const char *typed);
