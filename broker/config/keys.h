/* The sections and keys of the rules file, and the field that each key sets. */
#pragma once

#include "broker/config/config.h"
#include "broker/config/values.h"

struct setting {
    const char *key; /* NULL after a section's last */
    const struct value_type *type;
    size_t offset;
    bool is_grid_wide; /* it has an effect only in the first site's rules */
};

enum {
    KIND_GRID,
    KIND_SPEED,
    KIND_ALIAS,
    KIND_PARTITION,
    KIND_QOS,
    KIND_GROUP,
    KIND_USER,
    KIND_COUNT
};

struct section_kind {
    const char *name;
    const struct setting *settings; /* NULL if the file chooses the keys */
};

extern const struct section_kind section_kinds[KIND_COUNT];

struct section {
    const struct section_kind *kind; /* NULL before the first heading */
    size_t index;                    /* its place among the sections of its kind */
};

/* Returns the struct that the offsets of the section's settings refer to. */
void *section_fields(const struct config *config, const struct section *section);
