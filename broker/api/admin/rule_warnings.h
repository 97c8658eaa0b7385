/* Finds what is allowed in a site's rules but has no effect, such as a name that matches nobody. */
#pragma once

#include "broker/api/request.h"

/* Sets the warnings in `out`, about the rules that are in force at the sender's site. */
void rule_warnings_find(const struct request *request, Reloaded *out);
