/*
 * The command `in`: makes a job's private copy. A job runs in place instead if it has signed the id
 * of its directory, and this node shares that directory. Only gpool 0.1.0 signs such an id for a
 * job that sends files.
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

/* A smaller transfer would measure the connection's latency, and not its rate. */
enum {
    LEAST_MEASURED_BYTES = 512 * 1024
};

struct staging {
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
    struct staging *staging = context;
    uint32_t percent =
        (uint32_t)(100 * (double)bytes / (double)MAX(staging->stage->request->manifest->bytes, 1));

    if (percent == staging->report.percent)
        return;
    staging->report.percent = percent;
    staging->report.moved_bytes = 1;
    write_all(STDOUT_FILENO, &staging->report, sizeof(staging->report));
}

static bool write_pipe(void *fd, const void *data, size_t size, struct error *error)
{
    return write_all(*(int *)fd, data, size) ||
           FAIL(error, "the process that unpacks the files has stopped");
}

/* Holds a lock while it downloads, so that only the first of an array's tasks moves any bytes. */
static bool fill_cache(struct staging *staging, const struct chunk_store *cache,
                       struct transfer *transfer, struct download *download, int fd)
{
    struct hash id = manifest_id(staging->stage->request->manifest);
    struct path lock_name = path_format("%s.lock", chunk_store_name(cache, &id).text);
    int lock = openat(cache->fd, lock_name.text, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    flock(lock, LOCK_EX);

    int64_t began_us = clock_steady_us();
    bool filled = download_fill(download, &(struct archive_sink){write_pipe, &fd}, &staging->error);

    staging->report.moved_bytes = transfer->moved_bytes;
    if (filled && transfer->moved_bytes >= LEAST_MEASURED_BYTES)
        staging->report.bytes_per_s =
            (uint64_t)((double)transfer->moved_bytes * SECOND_US /
                       (double)MAX(clock_steady_us() - MAX(began_us, transfer->first_connected_us),
                                   1));
    unlinkat(cache->fd, lock_name.text, 0);
    close_once(&lock);
    return filled;
}

/* A broken pipe is not an error here, since the child reports why it stopped reading. */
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
    chunk_store_evict(&samples, &(struct chunk_eviction){.most_bytes = (uint64_t)NODE_MOST_CACHED *
                                                                       CHUNK_STORE_LEAST_BYTES,
                                                         .protected_us = NEVER_US});
    close(samples.fd);
}

static bool download_files(struct staging *staging, const struct chunk_store *cache, int fd)
{
    const StageRequest *request = staging->stage->request;
    FilesQuery query = FILES_QUERY__INIT;
    JobRef ref = JOB_REF__INIT;
    struct transfer transfer;
    struct member worker;
    bool downloaded = member_load(&worker, staging->stage->state, &staging->error);

    if (downloaded) {
        ref.id = request->id->job_id;
        query.job = &ref;
        query.serial = request->id->serial;
        transfer_init(&transfer, &worker, query, NEVER_US);
        transfer.progress = report_progress;
        transfer.progress_context = staging;

        struct download *download = download_start(
            &transfer, (struct download_place){cache, staging->stage->state}, request->manifest);

        downloaded = fill_cache(staging, cache, &transfer, download, fd) &&
                     feed(download, fd, &staging->error);
        download_free(download);
        transfer_free(&transfer);
    }
    member_free(&worker);
    return downloaded;
}

static void make_room(const struct stage *stage, const char *copy)
{
    struct path scratch = path_format("%s", copy);
    struct stat own, cache;

    if (stat(dirname(scratch.text), &own) != 0 || stat(stage->state, &cache) != 0)
        return;

    /* The files need space twice if the cache is on the same disk. */
    uint64_t bytes = stage->request->manifest->bytes * (own.st_dev == cache.st_dev ? 2 : 1);

    if (scratch_is_short(scratch.text, UINT64_MAX, bytes))
        copies_evict(stage->state, clock_wall_us(), bytes);
}

/* After a fault of the node, the job may succeed on another node or later. */
static bool is_fault_of_node(const struct error *error)
{
    return strstr(error->text, strerror(ENOSPC)) || strstr(error->text, strerror(EDQUOT)) ||
           strstr(error->text, "--scratch");
}

static bool make_copy(struct staging *staging)
{
    struct stage *stage = staging->stage;
    const StageRequest *request = stage->request;
    const char *copy = blob_text(&stage->arena, request->copy);
    struct chunk_store cache = {.owner = request->user_key};
    int64_t began_us = clock_wall_us();
    struct child_result result;

    make_room(stage, copy);
    if (!scratch_make_folder(copy, request->uid, request->gid, &staging->error))
        return false;
    if (disk_space_at(copy).free_bytes < request->manifest->bytes)
        return FAIL(&staging->error, STAGE_FILES_NEED "%s, and its scratch folder has less",
                    format_bytes(request->manifest->bytes).text);

    struct child child = child_fork(stage, unpack, false);
    bool fed = chunk_store_open(&cache, path_format("%s/" CACHE_FOLDER, stage->state).text,
                                &staging->error) &&
               download_files(staging, &cache, child.fd);
    bool unpacked = child_finish(&child, &result);

    if (fed && !unpacked)
        staging->error = result.text;
    if (fed && unpacked)
        note_samples(stage, began_us);
    else if (!child.was_killed && !is_fault_of_node(&staging->error))
        staging->report.result = STAGE_FAILED;
    close_once(&cache.fd);
    return fed && unpacked;
}

/*
 * Copies an earlier attempt's outputs into the new copy. They are taken only from this node, since
 * files that came from the broker would let it alter the job.
 */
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
    struct staging staging = {stage};
    struct child_result result;

    if (stage->request->directory_id) {
        struct child child = child_fork(stage, is_shared, true);

        if (child_finish(&child, &result))
            return (struct stage_report){STAGE_IN_PLACE};
    }
    if (folder_make_private(path_format("%s/" STAGES_FOLDER, stage->state).text, &staging.error) &&
        file_write(stage_request_path(stage, STAGES_FOLDER).text, stage->packed_request.data,
                   stage->packed_request.len, &staging.error) &&
        (!stage->request->manifest || (make_copy(&staging) && carry_over(stage, &staging.error)))) {
        staging.report.result = stage->request->manifest ? STAGE_IN_COPY : STAGE_IN_PLACE;
        return staging.report;
    }
    if (staging.report.result != STAGE_FAILED)
        staging.report.result = STAGE_NO_ROOM;
    snprintf(staging.report.reason, sizeof(staging.report.reason), "%s", staging.error.text);
    return staging.report;
}
