#include "broker/filestore/buckets.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "broker/filestore/quota.h"
#include "proto/files/transfer.h"

#define MOST_BETWEEN_COLLECTIONS_US (600 * SECOND_US)
enum {
    /* Syncing the whole filesystem costs less only for more chunks than this. */
    MOST_SYNCED_SINGLY = 64,
    SYNCED_MODE = 0400
};

struct request {
    struct depot_shelves *shelves;
    struct stock *stock;
    const struct depot_task *task;
    blob body;
    struct buffer reply; /* after its code */
    struct error error;
};

struct stock *stock_of(struct depot_shelves *shelves, const struct shelf_id *id)
{
    struct stock *stock;

    HASH_FIND_STR(shelves->stocks, id->name, stock);
    if (!stock) {
        stock = xcalloc(1, sizeof(*stock));
        stock->id = *id;
        stock->path = xasprintf("%s/%s", shelves->folder.text, id->name);
        stock->shelf.fd = -1;
        HASH_ADD_STR(shelves->stocks, id.name, stock);
    }
    return stock;
}

static void stock_free(struct stock *stock)
{
    VEC_FREE(stock->holds);
    free(stock->path);
    free(stock);
}

/* One that is not synced, and is older than this broker, may have been cut short by a crash. */
static bool is_sound(const struct request *request, const struct hash *hash, bool *is_synced)
{
    const struct shelf *shelf = &request->stock->shelf;
    struct stat info;

    if (fstatat(shelf->fd, shelf_name(shelf, hash).text, &info, 0) != 0)
        return false;
    *is_synced = (info.st_mode & ACCESSPERMS) == SYNCED_MODE;
    if (*is_synced ||
        info.st_mtim.tv_sec * SECOND_US + info.st_mtim.tv_nsec / 1000 > request->shelves->opened_us)
        return true;

    uint8_t *room = xcalloc(1, CHUNK_MOST_BYTES);
    bool is_whole = shelf_read(shelf, hash, room).len;

    free(room);
    return is_whole;
}

static enum transfer_code answer_has(struct request *request)
{
    for (size_t i = 0; i < MIN(request->body.len / HASH_BYTES, TRANSFER_MOST_ASKED); i++) {
        const struct hash *hash = (const struct hash *)request->body.data + i;
        bool is_synced;

        buffer_add(&request->reply,
                   &(uint8_t){is_sound(request, hash, &is_synced) &&
                              shelf_touch(&request->stock->shelf, hash)},
                   1);
    }
    return TRANSFER_DONE;
}

static bool take_room(struct request *request)
{
    return depot_take_room(request->shelves, request->stock,
                           MAX(request->body.len, SHELF_LEAST_BYTES), request->task->opened_us,
                           &request->error);
}

static enum transfer_code answer_put(struct request *request, const struct hash *hash)
{
    if (request->body.len > CHUNK_MOST_PACKED_BYTES || !request->body.len) {
        error_set(&request->error, "a chunk must have 1 to %d bytes", CHUNK_MOST_PACKED_BYTES);
        return TRANSFER_FAILED;
    }
    if (shelf_touch(&request->stock->shelf, hash))
        return TRANSFER_DONE;
    if (!take_room(request) ||
        !(shelf_put(&request->stock->shelf, hash, request->body, &request->error) ||
          FAIL(&request->error, "the broker cannot keep the files: %s", request->error.text)))
        return TRANSFER_FAILED;
    return TRANSFER_DONE;
}

static enum transfer_code answer_get(struct request *request, const struct hash *hash,
                                     bool only_checks)
{
    size_t start = request->reply.len;
    uint8_t *room = buffer_extend(&request->reply, CHUNK_MOST_PACKED_BYTES);
    blob found = (only_checks ? shelf_read : shelf_get)(&request->stock->shelf, hash, room);

    buffer_truncate(&request->reply, start + (only_checks ? 0 : found.len));
    return found.len || only_checks ? TRANSFER_DONE : TRANSFER_MISSING;
}

struct sealing {
    const struct request *request;
    uint64_t most_chunks; /* an index that repeats itself must not keep the thread for long */
    uint64_t unsynced;
};

static bool check_chunk(void *context, const struct hash *hash)
{
    struct sealing *sealing = context;
    bool is_synced = false, is_there = is_sound(sealing->request, hash, &is_synced);

    sealing->unsynced += !is_synced;
    return is_there && --sealing->most_chunks;
}

static bool sync_chunk(void *context, const struct hash *hash)
{
    const struct shelf *shelf = &((struct sealing *)context)->request->stock->shelf;
    int fd = openat(shelf->fd, shelf_name(shelf, hash).text, O_RDONLY | O_CLOEXEC);
    struct stat info;
    bool synced = fstat(fd, &info) == 0 &&
                  ((info.st_mode & ACCESSPERMS) == SYNCED_MODE || fdatasync(fd) == 0);

    close_once(&fd);
    return synced;
}

static bool mark_synced(void *context, const struct hash *hash)
{
    const struct shelf *shelf = &((struct sealing *)context)->request->stock->shelf;

    return fchmodat(shelf->fd, shelf_name(shelf, hash).text, SYNCED_MODE, 0) == 0;
}

static bool sync_chunks(const struct stock *stock, const Parcel *parcel, struct sealing *sealing)
{
    bool synced =
        sealing->unsynced > MOST_SYNCED_SINGLY
            ? syncfs(stock->shelf.fd) == 0
            : stock_each_chunk(stock, parcel, sync_chunk, sealing) && fsync(stock->shelf.fd) == 0;

    return synced && stock_each_chunk(stock, parcel, mark_synced, sealing);
}

/* Outputs may be sealed again, with more than the first time. */
static enum transfer_code seal(struct request *request, const Parcel *parcel)
{
    struct stock *stock = request->stock;
    struct sealing sealing = {request, 2 * (request->shelves->quota_bytes / CHUNK_LEAST_BYTES) +
                                           INDEX_CHUNK_HASHES};
    struct hash id = parcel_id(parcel);
    struct path path = stock_seal_path(stock, &id);
    bool is_new = stock_is_of_job(stock) || utimensat(AT_FDCWD, path.text, NULL, 0) != 0;

    if (!stock_each_chunk(stock, parcel, check_chunk, &sealing)) {
        error_set(&request->error, "the files are larger than the quota");
        return sealing.most_chunks ? TRANSFER_MISSING : TRANSFER_FAILED;
    }
    if (is_new && parcel->index.len && !take_room(request))
        return TRANSFER_FAILED;
    if ((sealing.unsynced && !sync_chunks(stock, parcel, &sealing)) ||
        !folders_make_above(path.text, 0700)) {
        error_set(&request->error, "the broker cannot save the files: %s", strerror(errno));
        return TRANSFER_FAILED;
    }
    if (is_new && !(file_write(path.text, request->body.data, request->body.len, &request->error) &&
                    folder_sync(stock->path) && folder_sync(request->shelves->folder.text)))
        return TRANSFER_FAILED;
    if (!stock_is_of_job(stock))
        stock_hold(stock, &id)->until_us = clock_steady_us() + SEAL_HOLD_US;
    else if (!parcel->index.len)
        stock_sweep(stock, (struct sweep){.expired_us = NEVER_US});
    return TRANSFER_DONE;
}

static enum transfer_code answer_seal(struct request *request)
{
    struct arena arena = {0};
    const Parcel *parcel = codec_unpack(&arena, &parcel__descriptor, request->body);
    enum transfer_code code = (parcel || FAIL(&request->error, "the parcel is malformed")) &&
                                      parcel_validate(parcel, &request->error)
                                  ? seal(request, parcel)
                                  : TRANSFER_FAILED;

    arena_free(&arena);
    return code;
}

/* A client that sends LOOK would refuse a parcel with fields that it does not know. */
static enum transfer_code answer_look(struct request *request, bool with_all_fields)
{
    struct buffer *reply = &request->reply;
    struct arena arena = {0};

    if (!file_read(stock_seal_path(request->stock, &(struct hash){0}).text, BULK_MOST_BYTES, reply,
                   &request->error))
        return TRANSFER_MISSING;

    Parcel *parcel = with_all_fields ? NULL
                                     : codec_unpack(&arena, &parcel__descriptor,
                                                    blob_of(reply->data, reply->len));

    if (parcel) {
        parcel->written = "";
        parcel->other_files = parcel->nonce = parcel->copy_is_kept = false;
        buffer_truncate(reply, 0);
        codec_append(reply, parcel);
    }
    arena_free(&arena);
    return TRANSFER_DONE;
}

static enum transfer_code answer(struct request *request, uint8_t code)
{
    const struct hash *hash = (const struct hash *)request->body.data;
    bool has_hash = code == TRANSFER_PUT || code == TRANSFER_GET || code == TRANSFER_DOUBT;

    if (code == TRANSFER_LOOK || code == TRANSFER_DESCRIBE)
        return answer_look(request, code == TRANSFER_DESCRIBE);
    if (!shelf_open(&request->stock->shelf, request->stock->path, &request->error) ||
        (has_hash && request->body.len < HASH_BYTES &&
         !FAIL(&request->error, "the request is cut short")))
        return TRANSFER_FAILED;
    if (code == TRANSFER_FETCHED) {
        depot_note_fetched(request->stock);
        return TRANSFER_DONE;
    }
    if (!has_hash)
        return code == TRANSFER_HAS ? answer_has(request) : answer_seal(request);
    request->body = blob_of(request->body.data + HASH_BYTES, request->body.len - HASH_BYTES);
    return code == TRANSFER_PUT ? answer_put(request, hash)
                                : answer_get(request, hash, code == TRANSFER_DOUBT);
}

static void serve_request(struct depot_shelves *shelves, struct depot_task *task)
{
    struct request request = {shelves, stock_of(shelves, &task->shelf), task,
                              blob_of(task->bytes.data + 1, task->bytes.len - 1)};
    uint8_t code = answer(&request, (uint8_t)task->bytes.data[0]);

    close_once(&request.stock->shelf.fd);
    buffer_free(&task->bytes);
    buffer_printf(&task->bytes, BULK_PREFIX "%c%s", code,
                  code == TRANSFER_FAILED ? request.error.text : "");
    if (code == TRANSFER_DONE)
        buffer_add(&task->bytes, request.reply.data, request.reply.len);
    buffer_free(&request.reply);
}

void depot_shelves_serve(struct depot_shelves *shelves, struct depot_task *task)
{
    if (task->kind == DEPOT_REQUEST) {
        serve_request(shelves, task);
    } else if (task->kind == DEPOT_HOLD) {
        struct hold *hold =
            stock_hold(stock_of(shelves, &task->shelf), (const struct hash *)task->bytes.data);

        hold->submissions += task->holds;
        hold->until_us = task->holds > 0 ? 0 : hold->until_us;
    } else {
        shelves->quota_bytes = task->quota_bytes;
        shelves->keep_us = task->keep_us;
        shelves->collect_us = 0;
    }
}

static void collect_shelf(void *context, const char *name)
{
    struct depot_shelves *shelves = context;
    int64_t expired_us = clock_wall_us() - shelves->keep_us;
    struct shelf_id id;
    struct error error;
    struct stat info;

    snprintf(id.name, sizeof(id.name), "%s", name);

    struct stock *stock = stock_of(shelves, &id);

    if (!stock_is_of_job(stock)) {
        if (shelf_open(&stock->shelf, stock->path, &error))
            stock_sweep(stock, (struct sweep){expired_us, UINT64_MAX});
        close_once(&stock->shelf.fd);
        return;
    }
    if (stat(stock->path, &info) == 0 && (info.st_mtime + 1) * SECOND_US < expired_us) {
        shelf_remove(path_format("%s/sealed", stock->path).text);
        shelf_remove(stock->path);
    }
    HASH_DEL(shelves->stocks, stock);
    stock_free(stock);
}

int64_t depot_shelves_collect(struct depot_shelves *shelves)
{
    if (shelves->keep_us && clock_steady_us() >= shelves->collect_us) {
        folder_each(shelves->folder.text, collect_shelf, shelves);
        chunks_rest();
        shelves->collect_us =
            clock_steady_us() + MIN(shelves->keep_us / 4, MOST_BETWEEN_COLLECTIONS_US);
    }
    return shelves->keep_us ? shelves->collect_us : NEVER_US;
}

void depot_shelves_free(struct depot_shelves *shelves)
{
    struct stock *each = shelves->stocks;

    HASH_CLEAR(hh, shelves->stocks);
    while (each) {
        struct stock *next = each->hh.next;

        stock_free(each);
        each = next;
    }
    chunks_rest();
}
