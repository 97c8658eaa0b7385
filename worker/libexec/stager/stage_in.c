/*
 * Before a job: makes its private copy, unless it has signed the whereabouts of its directory and
 * this node shares that. Only gpool 0.1.0 signed those for a job that sends files.
 */
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "proto/files/directory_id.h"
#include "proto/files/download.h"
#include "proto/model/inventory.h"
#include "worker/ipc/disk_space.h"
#include "worker/ipc/scratch.h"
#include "worker/libexec/stager/stager.h"

/* Less would measure the link's delay, and not its rate. */
enum {
    LEAST_MEASURED_BYTES = 512 * 1024
};

struct bringing {
    struct stage *stage;
    struct stage_report report;
    struct error error;
};

static bool is_shared(const struct stage *stage, int fd, struct child_result *result)
{
    struct arena arena = {0};
    const char *directory = blob_text(&arena, stage->request->directory);
    DirectoryId here;

    (void)fd;
    (void)result;
    return directory_id_of(directory, &here) &&
           directory_id_agree(&here, stage->request->directory_id) &&
           (!stage->request->manifest || access(directory, R_OK | W_OK | X_OK) == 0);
}

static bool unpack_into(const StageRequest *request, int64_t stamp_s, int fd, struct error *error)
{
    struct arena arena = {0};
    const char *copy = blob_text(&arena, request->copy);
    struct unpacking unpacking = {open(copy, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
                                  .stamp_s = stamp_s};
    FILE *pipe = fdopen(fd, "r");

    if (unpacking.folder_fd < 0 || !pipe)
        return FAIL(error, "its account cannot enter %s: %s; give the worker another --scratch",
                    copy, strerror(errno));
    return archive_unpack(&unpacking, archive_file_source(pipe), error);
}

static bool unpack(const struct stage *stage, int fd, struct child_result *result)
{
    return unpack_into(stage->request, stage->request->stamp_s, fd, &result->text);
}

static bool pack_earlier(const struct stage *stage, int fd, struct child_result *result)
{
    return outputs_pack(stage->request, OUTPUTS_STAY_ON_NODE, fd, result);
}

static bool unpack_earlier(const struct stage *stage, int fd, struct child_result *result)
{
    (void)fd;
    return unpack_into(stage->request, 0, stage->child_input_fd, &result->text);
}

static void report_progress(void *context, uint64_t bytes)
{
    struct bringing *bringing = context;
    uint32_t percent =
        (uint32_t)(100 * (double)bytes / (double)MAX(bringing->stage->request->manifest->bytes, 1));

    if (percent == bringing->report.percent)
        return;
    bringing->report.percent = percent;
    bringing->report.moved_bytes = 1;
    write_all(STDOUT_FILENO, &bringing->report, sizeof(bringing->report));
}

static bool write_pipe(void *fd, const void *data, size_t size, struct error *error)
{
    return write_all(*(int *)fd, data, size) || FAIL(error, "nobody takes the archive");
}

/* The tasks of an array take turns, so that only the first moves anything. */
static bool fill_cache(struct bringing *bringing, const struct chunk_store *cache,
                       struct transfer *transfer, struct download *download, int fd)
{
    struct hash id = manifest_id(bringing->stage->request->manifest);
    struct path lock_name = path_format("%s.lock", chunk_store_name(cache, &id).text);
    int lock = openat(cache->fd, lock_name.text, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    flock(lock, LOCK_EX);

    int64_t began_us = clock_steady_us();
    bool filled =
        download_fill(download, &(struct archive_sink){write_pipe, &fd}, &bringing->error);

    bringing->report.moved_bytes = transfer->moved_bytes;
    if (filled && transfer->moved_bytes >= LEAST_MEASURED_BYTES)
        bringing->report.bytes_per_s =
            (uint64_t)((double)transfer->moved_bytes * SECOND_US /
                       (double)MAX(clock_steady_us() - MAX(began_us, transfer->first_connected_us),
                                   1));
    unlinkat(cache->fd, lock_name.text, 0);
    close_once(&lock);
    return filled;
}

/* A broken pipe is for the child to explain. */
static bool feed(struct download *download, int fd, struct error *error)
{
    blob bytes;

    do {
        if (!download_next(download, &bytes, error))
            return false;
    } while (bytes.len && write_all(fd, bytes.data, bytes.len));
    return true;
}

static void note_samples(const struct stage *stage, int64_t used_us)
{
    const FileManifest *manifest = stage->request->manifest;
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT},
                                {used_us / SECOND_US, used_us % SECOND_US * 1000}};
    struct chunk_store samples = {0};
    struct error error;

    if (!chunk_store_open(&samples, path_format("%s/" SAMPLES_FOLDER, stage->state).text, &error))
        return;
    for (size_t i = 0; i < manifest->n_samples; i++) {
        int fd = openat(samples.fd, path_format("%016" PRIx64, manifest->samples[i]).text,
                        O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        futimens(fd, times);
        close_once(&fd);
    }
    chunk_store_sweep(&samples, &(struct sweep){.most_bytes = (uint64_t)NODE_MOST_CACHED *
                                                              CHUNK_STORE_LEAST_BYTES,
                                                .protected_us = NEVER_US});
    close(samples.fd);
}

static bool bring(struct bringing *bringing, const struct chunk_store *cache, int fd)
{
    const StageRequest *request = bringing->stage->request;
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;
    struct transfer transfer;
    struct member worker;
    bool brought = member_load(&worker, bringing->stage->state, &bringing->error);

    if (brought) {
        ref.id = request->id->job_id;
        query.job = &ref;
        query.serial = request->id->serial;
        transfer_init(&transfer, &worker, query, NEVER_US);
        transfer.progress = report_progress;
        transfer.progress_context = bringing;

        struct download *download = download_start(
            &transfer, (struct download_place){cache, bringing->stage->state}, request->manifest);

        brought = fill_cache(bringing, cache, &transfer, download, fd) &&
                  feed(download, fd, &bringing->error);
        download_free(download);
        transfer_free(&transfer);
    }
    member_free(&worker);
    return brought;
}

static void make_room(const struct stage *stage, const char *copy)
{
    struct path scratch = path_format("%s", copy);
    struct stat own, cache;

    if (stat(dirname(scratch.text), &own) != 0 || stat(stage->state, &cache) != 0)
        return;

    /* The files may also have to go into the cache. */
    uint64_t bytes = stage->request->manifest->bytes * (own.st_dev == cache.st_dev ? 2 : 1);

    if (scratch_is_short(scratch.text, UINT64_MAX, bytes))
        copies_evict(stage->state, clock_wall_us(), bytes);
}

/* What is not the job's own fault may be better on another node, or later. */
static bool is_fault_of_node(const struct error *error)
{
    return strstr(error->text, strerror(ENOSPC)) || strstr(error->text, strerror(EDQUOT)) ||
           strstr(error->text, "--scratch");
}

static bool make_copy(struct bringing *bringing)
{
    struct stage *stage = bringing->stage;
    const StageRequest *request = stage->request;
    const char *copy = blob_text(&stage->arena, request->copy);
    struct chunk_store cache = {.owner = request->user_key};
    int64_t began_us = clock_wall_us();
    struct child_result result;

    make_room(stage, copy);
    if (!scratch_make_folder(copy, request->uid, request->gid, &bringing->error))
        return false;
    if (disk_space_at(copy).free_bytes < request->manifest->bytes)
        return FAIL(&bringing->error, "they need %s, and its scratch folder has less",
                    format_bytes(request->manifest->bytes).text);

    struct child child = child_fork(stage, unpack, false);
    bool fed = chunk_store_open(&cache, path_format("%s/" CACHE_FOLDER, stage->state).text,
                                &bringing->error) &&
               bring(bringing, &cache, child.fd);
    bool unpacked = child_finish(&child, &result);

    if (fed && !unpacked)
        bringing->error = result.text;
    if (fed && unpacked)
        note_samples(stage, began_us);
    else if (!child.was_killed && !is_fault_of_node(&bringing->error))
        bringing->report.result = STAGE_FAILED;
    close_once(&cache.fd);
    return fed && unpacked;
}

/* Only from this node: files that the broker handed on would be a way for it to alter the job. */
static bool carry_over(struct stage *stage, struct error *error)
{
    struct child_result packed, unpacked;
    struct stage earlier;

    if (!stage_find_earlier(stage, true, &earlier))
        return true;

    bool is_there = path_exists(blob_text(&earlier.arena, earlier.request->copy));
    struct child packer = child_fork(&earlier, pack_earlier, true);

    stage->child_input_fd = packer.fd;

    struct child unpacker = child_fork(stage, unpack_earlier, false);
    bool carried = child_finish(&unpacker, &unpacked);

    child_finish(&packer, &packed);
    arena_free(&earlier.arena);
    return carried || !is_there ||
           FAIL(error, "cannot copy the outputs of its last attempt: %s", unpacked.text.text);
}

struct stage_report stage_in(struct stage *stage)
{
    struct bringing bringing = {stage};
    struct child_result result;

    if (stage->request->directory_id) {
        struct child child = child_fork(stage, is_shared, true);

        if (child_finish(&child, &result))
            return (struct stage_report){STAGE_IN_PLACE};
    }
    if (folder_make_private(path_format("%s/" STAGES_FOLDER, stage->state).text, &bringing.error) &&
        file_write(stage_request_path(stage, STAGES_FOLDER).text, stage->packed_order.data,
                   stage->packed_order.len, &bringing.error) &&
        (!stage->request->manifest ||
         (make_copy(&bringing) && carry_over(stage, &bringing.error)))) {
        bringing.report.result = stage->request->manifest ? STAGE_IN_COPY : STAGE_IN_PLACE;
        return bringing.report;
    }
    if (bringing.report.result != STAGE_FAILED)
        bringing.report.result = STAGE_NO_ROOM;
    snprintf(bringing.report.reason, sizeof(bringing.report.reason), "%s", bringing.error.text);
    return bringing.report;
}
