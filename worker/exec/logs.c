#include "worker/exec/logs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "worker/ipc/supervisor.h"

enum {
    READ_MOST_BYTES = 512 * 1024,
    QUOTA_PARTS_OF_DISK = 10
};
#define QUOTA_EVERY_US (600 * SECOND_US)
#define POLL_EVERY_US (40 * MILLISECOND_US)
/* A follower gets an empty answer after this long, so that one whose reader has gone is dropped. */
#define FOLLOW_US (30 * SECOND_US)

bool logs_open(struct logs *logs, const char *state, struct error *error)
{
    logs->folder = path_format("%s/logs", state);
    return folder_make_private(logs->folder.text, error);
}

struct path logs_path(const struct logs *logs, struct log_name name)
{
    return name.tag ? path_format("%s/%" PRIu64 "-%u-%" PRIx64, logs->folder.text, name.job_id,
                                  name.serial, name.tag)
                    : path_format("%s/%" PRIu64 "-%u", logs->folder.text, name.job_id, name.serial);
}

/*
 * Reads from `offset`, or from where the last `kept` bytes begin if that is later. Also gives the
 * size that the stream had.
 */
static LogPart *read_part(const struct logs *logs, struct arena *arena, struct log_name name,
                          int stream, uint64_t offset, uint64_t kept, uint64_t *size)
{
    ARENA_NEW(arena, LogPart, part, LOG_PART__INIT);
    int fd = open(log_stream_path(logs_path(logs, name).text, stream).text, O_RDONLY | O_CLOEXEC);
    struct stat info;

    part->offset = offset;
    *size = fd >= 0 && fstat(fd, &info) == 0 ? (uint64_t)info.st_size : 0;
    if (*size > offset) {
        uint64_t unread = MIN(*size - offset, kept);
        size_t wanted = MIN(unread, READ_MOST_BYTES);

        part->offset = *size - unread;
        part->data.data = arena_alloc(arena, wanted);

        ssize_t got = pread(fd, part->data.data, wanted, (off_t)part->offset);

        /* If the job writes fast, its supervisor may have trimmed these bytes away meanwhile. */
        if (fstat(fd, &info) == 0 &&
            (uint64_t)info.st_size <= part->offset + LOG_KEPT_BYTES + LOG_TRIM_STEP_BYTES)
            part->data.len = (size_t)MAX(got, 0);
    }
    close_once(&fd);
    return part;
}

LogPart **logs_tails(const struct logs *logs, struct arena *arena, struct log_name name)
{
    LogPart **tails = ARENA_ARRAY(arena, LogPart *, STREAM_COUNT);

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        tails[stream] = read_part(logs, arena, name, stream, 0, LOG_TAIL_BYTES, &(uint64_t){0});
    return tails;
}

void logs_drop_if_short(const struct logs *logs, struct log_name name, const uint64_t *sizes)
{
    if (MAX(sizes[STREAM_OUT], sizes[STREAM_ERR]) > LOG_TAIL_BYTES)
        return;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (sizes[stream])
            unlink(log_stream_path(logs_path(logs, name).text, stream).text);
}

void logs_drop(const struct logs *logs, struct log_name name)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        unlink(log_stream_path(logs_path(logs, name).text, stream).text);
}

enum note_result logs_add_note(const struct logs *logs, struct log_name name, int stream,
                               const char *line)
{
    struct arena arena = {0};
    blob end = read_part(logs, &arena, name, stream, 0, strlen(line), &(uint64_t){0})->data;
    bool needs_newline = end.len && end.data[end.len - 1] != '\n',
         was_there = blob_equal(end, blob_of_text(line));

    arena_free(&arena);
    if (was_there)
        return NOTE_WAS_THERE;

    int fd = open(log_stream_path(logs_path(logs, name).text, stream).text,
                  O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    bool added = fd >= 0 && write_all(fd, "\n", needs_newline) && write_all(fd, line, strlen(line));

    close_once(&fd);
    return added ? NOTE_ADDED : NOTE_FAILED;
}

struct log_file {
    char name[64];
    time_t changed_s;
    uint64_t bytes;
};

struct log_listing {
    const struct logs *logs;
    VEC(struct log_file) files;
    uint64_t bytes;
};

static void list_file(void *context, const char *name)
{
    struct log_listing *listing = context;
    struct log_file file;
    struct stat info;

    if (stat(path_format("%s/%s", listing->logs->folder.text, name).text, &info) != 0)
        return;
    snprintf(file.name, sizeof(file.name), "%s", name);
    file.changed_s = info.st_mtime;
    listing->bytes += file.bytes = (uint64_t)info.st_blocks * S_BLKSIZE;
    VEC_PUSH(listing->files, file);
}

static int oldest_first(const void *a, const void *b)
{
    return COMPARE(((const struct log_file *)a)->changed_s,
                   ((const struct log_file *)b)->changed_s);
}

void logs_keep_to_quota(struct logs *logs, int64_t expired_us,
                        bool (*is_held)(void *context, uint64_t job_id), void *context)
{
    struct log_listing listing = {logs};

    if (clock_steady_us() < logs->next_quota_us)
        return;
    logs->next_quota_us = clock_steady_us() + QUOTA_EVERY_US;

    uint64_t quota = disk_space_at(logs->folder.text).total_bytes / QUOTA_PARTS_OF_DISK;

    folder_each(logs->folder.text, list_file, &listing);
    if (listing.bytes > quota)
        qsort(listing.files.items, listing.files.len, sizeof(struct log_file), oldest_first);
    VEC_EACH (file, listing.files)
        if ((listing.bytes > quota ||
             (*file->name == '0' && file->changed_s * SECOND_US < expired_us)) &&
            !is_held(context, strtoull(file->name, NULL, 10)) &&
            unlink(path_format("%s/%s", logs->folder.text, file->name).text) == 0)
            listing.bytes -= file->bytes;
    VEC_FREE(listing.files);
}

/* The end mark tells the reader that the broker has not kept the rest of the log from it. */
static void seal_answer(struct arena *arena, const struct log_follower *follower,
                        const uint64_t *sizes, LogData *data)
{
    const struct log_source *source = &follower->source;
    bool is_whole = true;

    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        is_whole &= sizes[stream] >= source->least_bytes[stream];
        log_part_seal(arena, &source->key, source->name.tag, stream, data->parts[stream]);
    }
    if (is_whole && !data->more)
        data->end_mark =
            log_end_mark_make(arena, &source->key, source->name.tag, follower->nonce, sizes);
}

/* Answers the follower if there is new output or its time is up, and returns whether it did. */
static bool try_answer(const struct logs *logs, struct connection *connection,
                       const struct log_follower *follower)
{
    LogPart *parts[STREAM_COUNT];
    uint64_t sizes[STREAM_COUNT];
    LogData data = LOG_DATA__INIT;
    struct arena arena = {0};
    bool due = clock_steady_us() >= follower->until_us;

    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        LogPart *part = read_part(logs, &arena, follower->source.name, stream,
                                  follower->offsets[stream], LOG_KEPT_BYTES, &sizes[stream]);

        parts[stream] = part;
        due |= part->data.len > 0;
        data.more |= part->data.len && part->offset + part->data.len < sizes[stream];
    }
    data.n_parts = STREAM_COUNT;
    data.parts = parts;
    data.ticket = follower->ticket;
    if (due && follower->source.name.tag)
        seal_answer(&arena, follower, sizes, &data);
    if (due)
        connection_send(connection, MESSAGE_OF(LOG, log, &data));
    arena_free(&arena);
    return due;
}

void logs_read(struct logs *logs, struct connection *connection, const LogQuery *query,
               const struct log_source *source)
{
    struct log_follower follower = {*source,
                                    query->ticket,
                                    query->nonce,
                                    {query->offsets[STREAM_OUT], query->offsets[STREAM_ERR]},
                                    query->follow ? clock_steady_us() + FOLLOW_US : 0};

    if (!try_answer(logs, connection, &follower))
        VEC_PUSH(logs->followers, follower);
}

void logs_serve_followers(struct logs *logs, struct connection *connection)
{
    if (clock_steady_us() < logs_deadline_us(logs))
        return;
    for (size_t i = logs->followers.len; i-- > 0;)
        if (try_answer(logs, connection, &logs->followers.items[i]))
            VEC_DROP(logs->followers, i);
    logs->next_poll_us = clock_steady_us() + POLL_EVERY_US;
}

int64_t logs_deadline_us(const struct logs *logs)
{
    return logs->followers.len ? logs->next_poll_us : NEVER_US;
}

void logs_drop_followers(struct logs *logs, uint64_t job_id)
{
    for (size_t i = logs->followers.len; i-- > 0;)
        if (!job_id || logs->followers.items[i].source.name.job_id == job_id)
            VEC_DROP(logs->followers, i);
}
