/* An arena hands out zeroed memory and frees all of it at once. A zeroed arena is empty. */
#pragma once

#include "base/alloc.h"

struct arena {
    struct arena_block *blocks;
};

__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
/* The copy is followed by a NUL, so that it can serve as a string. */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_strdup(struct arena *arena, const char *text);
PRINTF_LIKE(2) char *arena_printf(struct arena *arena, const char *format, ...);
void arena_free(struct arena *arena);

#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, (count) * sizeof(type)))
/* Declares a variable that holds `initializer` and lives as long as the arena. */
#define ARENA_NEW(arena, type, name, initializer)                                                  \
    type *name = arena_alloc(arena, sizeof(type));                                                 \
    *(name) = (type)initializer
