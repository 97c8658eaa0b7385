/* The report of `gpool status`, which `gpool up` prints too. */
#pragma once

#include "tools/daemons/up_settings.h"
#include "tools/submit/context.h"

/* Returns NULL, with the context's error set, if the broker does not answer. */
const Summary *status_ask(struct context *context);
/* Returns whether the open client's site has left the broker that `gpool up` runs. */
bool status_has_moved_away(const struct context *context, const struct up_settings *settings);
/* Returns the exit status: a failure if the broker does not answer. */
int status_print(struct context *context, const struct up_settings *settings, bool as_json);
