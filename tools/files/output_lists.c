#include "tools/files/output_lists.h"

#include <string.h>
#include <uthash.h>

#include "proto/files/walk.h"

struct reading {
    struct output_list *list;
    struct arena *arena;
};

static bool add_entry(void *context, const struct walk_entry *entry, struct error *error)
{
    struct reading *reading = context;

    (void)error;
    VEC_PUSH(reading->list->entries,
             (struct output_entry){
                 arena_strdup(reading->arena, entry->path), S_ISDIR(entry->info.st_mode),
                 S_ISREG(entry->info.st_mode) ? (uint64_t)entry->info.st_size : 0});
    return true;
}

bool output_list_read(struct output_list *list, struct arena *arena, struct patterns patterns,
                      struct error *error)
{
    struct walk walk = {patterns, .visit = add_entry, .context = &(struct reading){list, arena}};

    return walk_run(&walk, list->source, error);
}

bool output_list_matches(const struct output_list *list, blob pattern)
{
    VEC_EACH (entry, list->entries)
        if (patterns_match((struct patterns){&pattern, 1}, entry->path, NULL) >= CHOICE_INSIDE)
            return true;
    return false;
}

/* How many lists have a file at one path, and whether any has a folder there. */
struct path_use {
    size_t files;
    bool is_folder;
    UT_hash_handle hh;
};

struct path_uses {
    struct arena arena;
    struct path_use *table;
};

/*
 * Returns whether the entry, or a folder above it, collides with another list's. With `adds`, the
 * entry is counted first.
 */
static bool visit_uses(struct path_uses *uses, const struct output_entry *entry, bool adds)
{
    bool is_contested = false;

    for (const char *end = entry->path; *end;) {
        end = strchrnul(end + 1, '/');

        size_t len = (size_t)(end - entry->path);
        bool is_folder = *end || entry->is_folder;
        struct path_use *use;

        HASH_FIND(hh, uses->table, entry->path, len, use);
        if (!use) {
            use = arena_alloc(&uses->arena, sizeof(*use));
            HASH_ADD_KEYPTR(hh, uses->table, entry->path, len, use);
        }
        use->files += adds && !is_folder;
        use->is_folder |= is_folder;
        is_contested |= use->files + use->is_folder > 1;
    }
    return is_contested;
}

void output_lists_compare(struct output_list *const *lists, size_t count)
{
    struct path_uses uses = {0};

    for (size_t i = 0; i < count; i++)
        VEC_EACH (entry, lists[i]->entries)
            visit_uses(&uses, entry, true);
    for (size_t i = 0; i < count; i++)
        VEC_EACH (entry, lists[i]->entries)
            lists[i]->collides |= visit_uses(&uses, entry, false);
    HASH_CLEAR(hh, uses.table);
    arena_free(&uses.arena);
}
