/*
 * Translates names between a site's rules file and the grid. In the file, a plain name is one of
 * that site. In a struct rules, as everywhere in the broker, it is one of the first site.
 */
#pragma once

#include "base/arena.h"
#include "proto/model/names.h"

bool naming_is_of_first_site(struct naming naming);
/* Each of these takes one name or a list, and returns a copy. */
char *names_for_grid(struct arena *arena, struct naming naming, const char *names);
char *names_for_file(struct arena *arena, struct naming naming, const char *names);
char *names_without_own_site(struct arena *arena, struct naming naming, const char *names);
