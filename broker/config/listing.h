/* Lists what a struct config says, and writes that as a rules file with the same meaning. */
#pragma once

#include "broker/config/config.h"

enum config_part {
    CONFIG_SITE_PART, /* what holds on one site's nodes */
    CONFIG_WITHOUT_HOOK,
    CONFIG_WHOLE
};

/* A heading, or a setting that differs from its default. */
struct config_entry {
    const char *section; /* its heading, without the brackets */
    const char *key;     /* empty for the heading itself */
    const char *value, *default_value;
    bool has_names;
};

struct config_listing {
    VEC(struct config_entry) entries;
};

/* The names are spelt as in a file with this naming. The caller frees the entries. */
struct config_listing config_list(struct arena *arena, const struct config *config,
                                  struct naming naming, enum config_part part);
char *config_write(struct arena *arena, const struct config *config, struct naming naming,
                   enum config_part part);
