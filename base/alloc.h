/*
 * Allocation that ends the process when memory runs out, and growable arrays.
 *
 * This is the main header of base/, which holds what every program needs and nothing that is
 * particular to gpool: memory (arena.h, buffer.h), errors and logging, clocks, text, lists of
 * names, and an ordered set. base/parse reads what people type, and base/os wraps the operating
 * system. This folder may use only the C library.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Compares two uint64_t values, for qsort and bsearch. */
static inline int compare_u64(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *xasprintf(const char *format, ...);

/* A growable array. A zeroed VEC is empty. VEC_PUSH may move the items in memory. */
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t len, cap;                                                                           \
    }

#define VEC_PUSH(vec, ...)                                                                         \
    do {                                                                                           \
        if ((vec).len == (vec).cap) {                                                              \
            (vec).cap = (vec).cap ? 2 * (vec).cap : 4;                                             \
            (vec).items = xrealloc((vec).items, (vec).cap, sizeof(__typeof__(*(vec).items)));      \
        }                                                                                          \
        (vec).items[(vec).len] = (__VA_ARGS__);                                                    \
        (vec).len++;                                                                               \
    } while (0)

/* Removes an item by moving the last one into its place, so the order is not kept. */
#define VEC_DROP(vec, index) ((vec).items[index] = (vec).items[(vec).len - 1], (void)(vec).len--)
#define VEC_FREE(vec) (free((vec).items), (vec).items = NULL, (void)((vec).len = (vec).cap = 0))
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is being declared */
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__(*(vec).items) *item = (vec).items; (item) && (item) < (vec).items + (vec).len; \
         (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */
