/* The [alias KIND] sections of the rules, which give meanings to the names in old scripts. */
#pragma once

#include "base/error.h"
#include "broker/core/model/rules.h"

/* Sets `kind` to an enum alias_kind. */
bool aliases_open(const char *heading, size_t *kind, struct error *error);
bool aliases_add(struct rules *rules, enum alias_kind kind, const char *name, const char *meaning,
                 struct error *error);
/* Once the whole file is read. Sets `key` to the one at fault. */
bool aliases_complete(const struct rules *rules, const char **key, struct error *error);
