/*
 * The only code that changes accounts for a job's own processes. A supervisor that is root acts as
 * the job's account while the job lasts, so that paths and quotas are that account's. Its real uid
 * stays root, so the job cannot signal it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool credentials_assume(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count);
void credentials_restore(void);
/* Around the few steps that need the supervisor's own rights. */
void credentials_raise(void);
void credentials_lower(void);
/* In the job's process, forked during a pause: leaves no way back. */
bool credentials_drop_for_good(void);
