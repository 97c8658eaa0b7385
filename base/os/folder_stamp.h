/* Telling a folder from another of the same name, by something that only its users can know. */
#pragma once

#include <stdint.h>

/* Set in a stamp that includes the folder's time of birth, without which it could be guessed. */
#define STAMP_HAS_BIRTH UINT64_C(1)

/* Stays the same for as long as the folder exists. 0 if it cannot be reached. */
uint64_t folder_stamp(const char *path);
