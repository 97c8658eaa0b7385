/*
 * A folder's stamp tells it from another folder of the same name. It is made from the folder's
 * inode and creation time, which only someone who can reach the folder can learn.
 */
#pragma once

#include <stdint.h>

/* This bit is set if the stamp includes the creation time. A stamp without it can be guessed. */
#define STAMP_HAS_BIRTH UINT64_C(1)

/* Returns a number that stays the same while the folder exists, or 0 if it cannot be reached. */
uint64_t folder_stamp(const char *path);
