/* For a program that root starts to act for one account. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* For good. That account can then neither trace this process nor read its memory. */
bool privileges_drop(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count);
