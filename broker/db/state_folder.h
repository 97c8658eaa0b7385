/* Guards against mistakes with --state. */
#pragma once

#include "base/error.h"

/* Refuses a user's folder, or the one above the broker's. */
bool state_folder_check(const char *state, struct error *error);
/* Root becomes the account that owns it, whose broker could not open what root would make there. */
bool state_folder_act_as_owner(const char *state, struct error *error);
