#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef GPOOL_FUZZ
/* Each allocation gets a block of its exact size, since ASan sees no overrun within a block. */
enum {
    FIRST_BLOCK_BYTES = 0,
    LARGEST_BLOCK_BYTES = 0,
    GRAIN_BYTES = 1
};
#else
enum {
    FIRST_BLOCK_BYTES = 960,
    LARGEST_BLOCK_BYTES = 64 * 1024,
    GRAIN_BYTES = alignof(max_align_t)
};
#endif

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(max_align_t) char data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = arena->blocks;

    size = roundup(size, GRAIN_BYTES);
    if (!block || block->size - block->used < size) {
        size_t usual = block ? MIN(2 * block->size, LARGEST_BLOCK_BYTES) : FIRST_BLOCK_BYTES;
        size_t capacity = MAX(size, usual);

        block = xrealloc(NULL, 1, sizeof(*block) + capacity);
        *block = (struct arena_block){.next = arena->blocks, .size = capacity};
        arena->blocks = block;
    }
    block->used += size;
    return memset(block->data + block->used - size, 0, size);
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size + 1);

    return size ? memcpy(copy, data, size) : copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    char small[256];
    va_list args;

    va_start(args, format);
    size_t len = (size_t)vsnprintf(small, sizeof(small), format, args);
    va_end(args);

    if (len < sizeof(small))
        return arena_copy(arena, small, len);

    char *text = arena_alloc(arena, len + 1);

    va_start(args, format);
    vsnprintf(text, len + 1, format, args);
    va_end(args);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;

        free(arena->blocks);
        arena->blocks = next;
    }
}
