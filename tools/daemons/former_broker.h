/* Tells a broker that a site has left, and that only forwards its members, from its present one. */
#pragma once

#include "proto/auth/member.h"

/* Returns whether the broker with this state folder is one that the member's site has left. */
bool broker_is_former(const char *state, const struct member *member);
/* Returns whether the broker with this state folder is the member's present one. */
bool broker_is_present(const char *state, const struct member *member);
