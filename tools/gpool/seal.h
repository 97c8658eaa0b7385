/* What `gpool admin seal` shares with `gpool up`. */
#pragma once

#include "tools/submit/context.h"

/* Gives an operator's site a sealing key unless it has one, and grants it to whoever lacks it. */
bool seal_if_needed(struct context *context);
