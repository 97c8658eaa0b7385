/*
 * A rules file that comes from a site's operator, and not from the broker's own machine. Its size
 * is limited, since the scheduler reads its lists again and again on behalf of every site.
 */
#pragma once

#include "broker/config/config.h"

/* Like config_parse, but also fails if the text is not plain text or is over a limit. */
bool site_file_parse(const char *name, blob text, struct naming naming, struct config *config,
                     struct error *error);
/*
 * Checks a site's rules, and returns them as the site needs them under a new name and in any grid.
 * Returns NULL if they are not valid. `has_prices` may be NULL.
 */
char *site_file_rename(struct arena *arena, blob text, const char *old_name, const char *new_name,
                       bool *has_prices, struct error *error);
