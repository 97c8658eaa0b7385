/* Checks that guard against mistakes with --state. */
#pragma once

#include "base/error.h"

/* Refuses a member's folder, and the folder above the broker's own. */
bool state_folder_check(const char *state, struct error *error);
/*
 * When run as root, becomes the account that owns the folder. Otherwise that account's broker could
 * not open the files that root would make there.
 */
bool state_folder_act_as_owner(const char *state, struct error *error);
