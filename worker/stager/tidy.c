/* Collects the cache, and the copies that were kept. */
#include <sys/stat.h>

#include "base/clock.h"
#include "proto/files/shelf.h"
#include "worker/stager/stager.h"

#define KEEP_US (7 * 24 * HOUR_US)

static void remove_if_old(void *context, const char *name)
{
    struct stage stage = {context, name};
    struct path path = stage_order_path(&stage, KEPT_FOLDER);
    struct error error;
    struct stat info;

    if (stat(path.text, &info) == 0 && info.st_mtime * SECOND_US < clock_wall_us() - KEEP_US) {
        if (stage_read_order(&stage, path.text, &error))
            stage_remove_copy(&stage);
        unlink(path.text);
    }
    arena_free(&stage.arena);
}

void stage_tidy(const char *state, uint64_t cache_bytes)
{
    struct sweep sweep = {clock_wall_us() - KEEP_US, cache_bytes, NEVER_US};
    struct shelf cache = {-1}, samples = {-1};
    struct error error;

    if (shelf_open(&cache, path_format("%s/" CACHE_FOLDER, state).text, &error) &&
        shelf_open(&samples, path_format("%s/" SAMPLES_FOLDER, state).text, &error)) {
        shelf_sweep(&cache, &sweep);
        /* A parcel's samples are as old as the first of its chunks. */
        shelf_sweep(&samples, &(struct sweep){sweep.newest_removed_us + 1, UINT64_MAX});
    }
    close_once(&cache.fd);
    close_once(&samples.fd);
    folder_each(path_format("%s/" KEPT_FOLDER, state).text, remove_if_old, (void *)state);
}
