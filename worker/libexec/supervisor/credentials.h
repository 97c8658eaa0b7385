/*
 * The only code that changes accounts for a job's own processes. A supervisor that is root takes
 * the job's effective uid and groups while the job lasts, so that permissions and quotas are that
 * account's. Its real uid stays root, so the job cannot signal it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Takes on the job's account, unless it is the supervisor's own. On failure errno says why. */
bool credentials_assume(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count);
/* Returns to the supervisor's own uid and groups at the job's end. */
void credentials_restore(void);
/* Call these before and after each of the few steps that need the supervisor's own rights. */
void credentials_raise(void);
void credentials_lower(void);
/* For a job's new process, forked with raised rights: changes to the job's account for good. */
bool credentials_drop_for_good(void);
