/* The keys of the configuration file, and what each sets. */
#pragma once

#include "broker/config/config.h"

struct section {
    const struct section_kind *kind; /* NULL before the first */
    size_t index;                    /* among those of its kind */
};

/* `heading` is what stands between the brackets, and may be changed. */
bool section_open(struct config *config, char *heading, struct section *section,
                  struct error *error);
bool section_set(struct config *config, const struct section *section, const char *key,
                 const char *value, struct error *error);
/* Fills in what follows from the rest, and checks what no single line can. Names the key at fault.
 */
bool settings_complete(struct config *config, const char **key, struct error *error);
