/* Puts the causes for which several sites refuse a job into one message, naming each site. */
#pragma once

#include "base/error.h"
#include "broker/core/model/sites.h"

struct site_cause {
    const char *text, *sites;
    size_t site_count;
};

/* It starts at zero. Sites that have the same cause share an entry. */
struct site_causes {
    struct arena arena;
    VEC(struct site_cause) all;
};

void site_causes_add(struct site_causes *causes, const struct site *site, const char *text);
/* Writes the message, and frees the causes. There must be at least one. */
void site_causes_finish(struct site_causes *causes, const struct sites *sites, struct error *error);
