/* Says how a site's new rules differ from its old ones. */
#pragma once

#include "broker/config/config.h"

/*
 * Sets the changes in `out`, sorted by section, with names as the new file spells them. For a site
 * other than the first, it leaves out the settings that have no effect there.
 */
void config_compare(struct arena *arena, const struct config *old, const struct config *new,
                    Reloaded *out);
