/* Keeps copies on the node after their jobs have ended, and evicts them to make space. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "worker/ipc/disk_space.h"
#include "worker/libexec/stager/stager.h"

int copy_lock(struct stage *stage, int operation)
{
    int fd = open(blob_text(&stage->arena, stage->request->copy),
                  O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && flock(fd, operation) != 0 && errno == EWOULDBLOCK) {
        close(fd);
        return COPY_IS_BUSY;
    }
    return fd;
}

void copy_keep(struct stage *stage, const char *from, const char *to, int64_t keep_us)
{
    struct path old = stage_request_path(stage, from), new = stage_request_path(stage, to);
    StageRequest request = *stage->request;
    struct error error;

    request.keep_until_us = stage->report.keep_until_us = clock_wall_us() + keep_us;
    request.kept_bytes = stage->report.kept_bytes;

    blob packed = codec_pack(&stage->arena, &request);

    /*
     * If the rewrite fails on a full disk, the renamed request still keeps the copy for KEEP_DAYS.
     */
    if (folders_make_above(new.text, 0700) && rename(old.text, new.text) == 0 &&
        !file_write(new.text, packed.data, packed.len, &error))
        utimensat(AT_FDCWD, new.text, NULL, 0);
}

void copy_keep_delivered(struct stage *stage, const char *from, int64_t keep_us)
{
    int lock = copy_lock(stage, LOCK_EX);
    struct child child = child_fork(stage, outputs_trim, true);
    struct child_result result;

    child_finish(&child, &result);
    close_once(&lock);
    stage->report.kept_bytes = MAX(result.bytes, 1);
    copy_keep(stage, from, DELIVERED_FOLDER, keep_us);
}

bool copy_read_kept(struct stage *stage, const char *folder, struct kept_times *times)
{
    struct path path = stage_request_path(stage, folder);
    struct error error;
    struct stat info;

    /* Any other name is the temporary file of a request that is still being written. */
    if (stage->name[strspn(stage->name, "0123456789-")])
        return false;
    if (stat(path.text, &info) != 0 || !stage_read_request(stage, path.text, &error)) {
        unlink(path.text);
        return false;
    }
    times->since_us = info.st_mtim.tv_sec * SECOND_US + info.st_mtim.tv_nsec / 1000;
    times->until_us =
        stage->request->keep_until_us ? stage->request->keep_until_us : times->since_us + KEEP_US;
    return true;
}

struct kept_copy {
    char *name;
    struct kept_times times;
    uint64_t bytes;
};

struct eviction {
    const char *state;
    struct arena arena;
    VEC(struct kept_copy) copies;
    uint64_t kept_bytes;
};

static void list_copy(void *context, const char *name)
{
    struct eviction *eviction = context;
    struct stage stage = {eviction->state, name};
    struct kept_times times;

    if (copy_read_kept(&stage, DELIVERED_FOLDER, &times)) {
        uint64_t bytes = MAX(stage.request->kept_bytes, 1);

        VEC_PUSH(eviction->copies,
                 (struct kept_copy){arena_strdup(&eviction->arena, name), times, bytes});
        eviction->kept_bytes += bytes;
    }
    arena_free(&stage.arena);
}

static int oldest_first(const void *a, const void *b)
{
    return COMPARE(((const struct kept_copy *)a)->times.since_us,
                   ((const struct kept_copy *)b)->times.since_us);
}

/*
 * Returns whether it has removed the copy. One from which someone is fetching is locked, and stays.
 */
static bool evict(struct eviction *eviction, const struct kept_copy *copy, bool has_expired,
                  uint64_t needed_bytes)
{
    struct stage stage = {eviction->state, copy->name};
    struct kept_times times;
    bool is_evicted = copy_read_kept(&stage, DELIVERED_FOLDER, &times);

    if (is_evicted && !has_expired) {
        const char *scratch = dirname(blob_text(&stage.arena, stage.request->copy));
        /* No copy is removed for files that would not fit even if all copies were removed. */
        bool can_fit = disk_space_at(scratch).free_bytes + eviction->kept_bytes >= needed_bytes;

        is_evicted = scratch_is_short(scratch, eviction->kept_bytes, can_fit ? needed_bytes : 0);
    }

    int lock = is_evicted ? copy_lock(&stage, LOCK_EX | LOCK_NB) : -1;

    is_evicted = is_evicted && lock != COPY_IS_BUSY;
    if (is_evicted && !has_expired)
        log_line("job %" PRIu64 ": removed its copy to make room", stage.request->id->job_id);
    if (is_evicted)
        stage_discard(&stage, DELIVERED_FOLDER);
    close_once(&lock);
    arena_free(&stage.arena);
    return is_evicted;
}

struct stage_report copies_evict(const char *state, int64_t expired_us, uint64_t needed_bytes)
{
    struct path folder = path_format("%s/" DELIVERED_FOLDER, state);
    int lock = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stage_report report = {.keep_until_us = NEVER_US};
    struct eviction eviction = {state};

    /* Two stagers at once would each remove a copy for the same shortage. */
    flock(lock, LOCK_EX);
    folder_each(folder.text, list_copy, &eviction);
    if (eviction.copies.len)
        qsort(eviction.copies.items, eviction.copies.len, sizeof(struct kept_copy), oldest_first);
    VEC_EACH (copy, eviction.copies) {
        if (evict(&eviction, copy, copy->times.until_us <= expired_us, needed_bytes))
            eviction.kept_bytes -= copy->bytes;
        else
            report.keep_until_us = MIN(report.keep_until_us, copy->times.until_us);
    }
    report.kept_bytes = eviction.kept_bytes;
    close_once(&lock);
    VEC_FREE(eviction.copies);
    arena_free(&eviction.arena);
    return report;
}
