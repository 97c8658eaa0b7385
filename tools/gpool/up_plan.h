/* What `gpool up` has to change: its options, laid over the settings that it remembers. */
#pragma once

#include "tools/daemons/up_settings.h"
#include "tools/submit/context.h"

struct up_plan {
    struct up_settings before; /* what the daemons were last started with */
    struct up_settings wanted;
    bool restart_broker, restart_worker; /* even if that daemon is running */
    /* The site is in another broker's grid now, so the broker here at most forwards its members. */
    bool has_moved_away;
};

/* Exits on a bad value, and makes the paths absolute. `given` is indexed by enum setting. */
void up_plan_check_flags(struct context *context, const struct usage *usage, const char **given);
/* Fails if the options do not suit the grid that GPOOL_HOME has. It creates the state folder. */
bool up_plan_make(struct context *context, const char **given, struct up_plan *plan);
/* Compares two values of a setting, either of which may be NULL. */
bool setting_differs(const char *a, const char *b);
