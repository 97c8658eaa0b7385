#pragma once

#include "tools/gpool/command.h"
#include "tools/gpool/daemons.h"

/* Returns the exit status: a failure if the broker does not answer. */
int status_print(struct context *context, const struct settings *settings, bool as_json);
