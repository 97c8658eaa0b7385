/* What counts as a job's outputs: of the paths that it named, those that it made or changed. */
#include <string.h>
#include <sys/stat.h>

#include "proto/files/archive.h"
#include "proto/files/walk.h"
#include "worker/stager/stager.h"

enum {
    MOST_NOTED_PATHS = 5,
    NOTED_PATH_BYTES = 80
};

struct notes {
    struct error *text;
    size_t count;
};

static void note_path(void *context, const char *path, const char *why)
{
    struct notes *notes = context;

    if (strcmp(why, WALK_NOT_NAMED) == 0 || notes->count++ > MOST_NOTED_PATHS)
        return;
    if (notes->count > MOST_NOTED_PATHS)
        error_set(notes->text, "%s; and more", notes->text->text);
    else
        error_set(notes->text, "%s%s%.*s (%s)", notes->text->text,
                  notes->count > 1 ? "; " : "left out: ", NOTED_PATH_BYTES, path, why);
}

const char *outputs_folder(struct arena *arena, const StageOrder *order)
{
    return blob_text(arena, order->copy.len ? order->copy : order->directory);
}

struct sizes {
    VEC(uint64_t) files;
    uint64_t header_bytes;
};

static bool note_size(void *context, const struct walk_entry *entry, struct error *error)
{
    struct sizes *sizes = context;

    (void)error;
    sizes->header_bytes += ARCHIVE_HEADER_BYTES + strlen(entry->path);
    if (!S_ISDIR(entry->info.st_mode))
        VEC_PUSH(sizes->files, (uint64_t)entry->info.st_size);
    return true;
}

/* The size from which files must be left out for the rest to fit; 0 if all do. */
static uint64_t too_large_for(struct walk walk, const char *folder, uint64_t room_bytes)
{
    struct sizes sizes = {0};
    uint64_t too_large = 0;
    struct error error;

    walk.visit = note_size;
    walk.context = &sizes;
    walk_run(&walk, folder, &error);
    if (sizes.files.len)
        qsort(sizes.files.items, sizes.files.len, sizeof(uint64_t), compare_u64);
    for (uint64_t i = 0, total = sizes.header_bytes; i < sizes.files.len && !too_large; i++)
        if ((total += sizes.files.items[i]) > room_bytes)
            too_large = sizes.files.items[i];
    VEC_FREE(sizes.files);
    return too_large;
}

static bool write_pipe(void *context, const void *data, size_t size, struct error *error)
{
    return fwrite(data, 1, size, context) == size || FAIL(error, "nobody takes the archive");
}

bool outputs_pack(const StageOrder *order, uint64_t room_bytes, int fd, struct child_result *result)
{
    size_t count = order->n_fetch + order->n_logs;
    struct notes notes = {&result->text};
    struct arena arena = {0};
    const char *folder = outputs_folder(&arena, order);
    blob *chosen = ARENA_ARRAY(&arena, blob, count);
    struct walk walk = {{chosen, count},
                        .found = ARENA_ARRAY(&arena, bool, count),
                        .links = LINKS_FOLLOWED_IF_STRANDED,
                        .stamp_s = order->stamp_s,
                        .skips_unreadable = true};
    FILE *pipe = fdopen(fd, "w");

    for (size_t i = 0; i < count; i++)
        chosen[i] = i < order->n_fetch ? order->fetch[i] : order->logs[i - order->n_fetch];
    walk.too_large_bytes = too_large_for(walk, folder, room_bytes);
    walk.skip = note_path;
    walk.context = &notes;
    result->is_partial = walk.too_large_bytes;
    if (!pipe ||
        !archive_pack(walk, folder, (struct archive_sink){write_pipe, pipe}, &result->files,
                      &result->text) ||
        fflush(pipe) != 0)
        return false;
    for (size_t i = 0; i < order->n_fetch; i++)
        if (!walk.found[i] && !blob_equal(chosen[i], blob_of_text(".")))
            note_path(&notes, blob_text(&arena, chosen[i]), "the job made no such file");
    return true;
}
