/* Dropping root's privileges, in a program that root starts to act for one account. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/*
 * Switches to the account permanently, in such a way that the account can neither trace this
 * process nor read its memory. Does nothing if the process already runs as `uid`.
 */
bool privileges_drop(uid_t uid, gid_t gid, const gid_t *groups, size_t group_count);
