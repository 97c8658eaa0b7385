/*
 * The [alias KIND] sections of the rules file. They say what the partitions, QoS and features that
 * are named in scripts from another cluster mean in this grid.
 */
#pragma once

#include "base/error.h"
#include "broker/core/query.h"

/* Reads the KIND of a section's heading, and sets `kind` to that enum alias_kind. */
bool aliases_open(const char *heading, size_t *kind, struct error *error);
bool aliases_add(struct rules *rules, enum alias_kind kind, const char *name, const char *meaning,
                 struct error *error);
/* Checks the aliases against the rest of the file. On failure, sets `key` to the one at fault. */
bool aliases_complete(const struct rules *rules, const char **key, struct error *error);
