/* What `gpool admin seal` shares with the other commands that change the site's sealing key. */
#pragma once

#include "tools/client/key_changes.h"
#include "tools/submit/context.h"

/* Gives an operator's site a sealing key unless it has one, and grants it to whoever lacks it. */
bool seal_if_needed(struct context *context);
/* Says whom a change that was made has kept or left out. */
void seal_print_remarks(const struct key_change *change);
