#include "proto/files/download.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* The chunks in flight come to about 4.5 MiB, which the broker must buffer for a slow network. */
enum {
    WINDOW_CHUNKS = 96
};

struct download {
    struct transfer *transfer;
    struct download_place place;
    const FileManifest *manifest;
    size_t next_index; /* the number of the next index chunk to read */
    blob hashes;       /* the unread part of the current index chunk */
    blob unread;
    uint64_t read_bytes, read_chunks;
    const struct archive_sink *sink; /* set during download_fill, until a write to it fails */
    bool reads_ahead;                /* inside write_to_sink, which must not ask the broker */
    uint8_t index[CHUNK_MOST_BYTES], filling_index[CHUNK_MOST_BYTES], chunk[CHUNK_MOST_BYTES];
};

struct download *download_start(struct transfer *transfer, struct download_place place,
                                const FileManifest *manifest)
{
    struct download *download = xcalloc(1, sizeof(*download));

    download->transfer = transfer;
    download->place = place;
    download->manifest = manifest;
    return download;
}

void download_free(struct download *download)
{
    free(download);
}

static bool store_reply(struct download *download, const struct hash *hash,
                        struct transfer_reply reply, struct error *error)
{
    if (reply.code == TRANSFER_MISSING)
        return FAIL(error, "the broker no longer has all of the files");
    download->transfer->moved_bytes += reply.body.len;
    if (download->place.spares_disk &&
        !chunk_store_has_room(download->place.spares_disk, reply.body.len))
        return FAIL(error, "cannot store the downloaded files: %s", strerror(ENOSPC));
    return reply.code == TRANSFER_DONE &&
           (chunk_store_put(download->place.chunk_store, hash, reply.body, error) ||
            FAIL(error, "cannot store the downloaded files: %s", error->text));
}

/* Reads a chunk from the chunk store, or downloads it again if it was damaged or evicted. */
static blob read_chunk(struct download *download, const struct hash *hash, uint8_t *out,
                       struct error *error)
{
    blob raw = chunk_store_read(download->place.chunk_store, hash, out);

    if (raw.len || download->reads_ahead)
        return raw;

    struct transfer_reply reply =
        transfer_ask(download->transfer, TRANSFER_GET, hash, (blob){0}, error);

    if (reply.code == TRANSFER_DONE && !(raw = chunk_unpack(reply.body, hash, out)).len) {
        transfer_ask(download->transfer, TRANSFER_VERIFY, hash, (blob){0}, error);
        error_set(error,
                  "the files that the broker gave are damaged, or not the ones that were sent");
        return raw;
    }
    /* The chunk has been verified, so it is usable even if it cannot be stored. */
    store_reply(download, hash, reply, error);
    return raw;
}

static size_t index_count(const struct download *download)
{
    return download->manifest->index.len / HASH_BYTES;
}

static blob read_index(struct download *download, size_t number, uint8_t *out, struct error *error)
{
    const struct hash *hash = (const struct hash *)download->manifest->index.data + number;

    chunk_store_touch(download->place.chunk_store, hash);
    return read_chunk(download, hash, out, error);
}

static void report_progress(const struct download *download, size_t index, size_t done,
                            size_t count)
{
    const struct transfer *transfer = download->transfer;
    double bytes = (double)download->manifest->bytes, before = (double)index * INDEX_CHUNK_HASHES;
    /* The number of chunks is known only at the last index chunk, and estimated until then. */
    double all = index + 1 == index_count(download)
                     ? before + (double)count
                     : MAX(bytes / CHUNK_USUAL_BYTES, before + (double)count + 1);

    if (transfer->progress)
        transfer->progress(transfer->progress_context,
                           (uint64_t)(bytes * (before + (double)done) / all));
}

/*
 * Passes stored chunks to the sink: at most two for each one that arrives, so that a long run of
 * cached chunks does not stall the download.
 */
static void write_to_sink(struct download *download, uint64_t filled_chunks)
{
    struct error error;
    blob bytes;

    download->reads_ahead = true;
    for (int i = 0; i < 2 && download->sink && download->read_chunks < filled_chunks; i++)
        if (!download_next(download, &bytes, &error) ||
            !download->sink->write(download->sink->context, bytes.data, bytes.len, &error))
            download->sink = NULL;
    download->reads_ahead = false;
}

static bool fill_index(struct download *download, size_t index, const struct hash *hashes,
                       size_t count, struct error *error)
{
    struct transfer *transfer = download->transfer;
    size_t asked[WINDOW_CHUNKS], sent = 0, answered = 0;

    for (size_t next = 0; next < count || answered < sent;) {
        if (next < count && sent - answered < WINDOW_CHUNKS) {
            if (!chunk_store_touch(download->place.chunk_store, &hashes[next])) {
                if (answered == sent && !transfer_connect(transfer, error))
                    return false;
                asked[sent++ % WINDOW_CHUNKS] = next;
                transfer_send(transfer, TRANSFER_GET, &hashes[next], (blob){0});
            }
            next++;
            continue;
        }

        struct transfer_reply reply = transfer_await(transfer, error);
        size_t at = asked[answered++ % WINDOW_CHUNKS];

        if (!reply.code) {
            next = at;
            answered = sent;
        } else if (!store_reply(download, &hashes[at], reply, error)) {
            return false;
        }
        report_progress(download, index, at, count);
        write_to_sink(download, (uint64_t)index * INDEX_CHUNK_HASHES + at);
    }
    return true;
}

bool download_fill(struct download *download, const struct archive_sink *sink, struct error *error)
{
    download->sink = sink;
    for (size_t i = 0; i < index_count(download); i++) {
        blob hashes = read_index(download, i, download->filling_index, error);

        if (!hashes.len || !fill_index(download, i, (const struct hash *)hashes.data,
                                       hashes.len / HASH_BYTES, error))
            return false;
    }
    return true;
}

bool download_next(struct download *download, blob *bytes, struct error *error)
{
    *bytes = (blob){0};
    while (download->hashes.len < HASH_BYTES) {
        if (download->next_index == index_count(download))
            return true;
        download->hashes = read_index(download, download->next_index, download->index, error);
        if (!download->hashes.len)
            return false;
        download->next_index++;
    }
    *bytes =
        read_chunk(download, (const struct hash *)download->hashes.data, download->chunk, error);
    if (!bytes->len)
        return false;
    download->read_chunks++;
    if (download->place.consumes)
        unlinkat(download->place.chunk_store->fd,
                 chunk_store_name(download->place.chunk_store,
                                  (const struct hash *)download->hashes.data)
                     .text,
                 0);
    download->hashes =
        blob_of(download->hashes.data + HASH_BYTES, download->hashes.len - HASH_BYTES);
    download->read_bytes += bytes->len;
    return download->read_bytes <= download->manifest->bytes ||
           FAIL(error, "the files are larger than their manifest says");
}

static bool read_bytes(void *context, void *data, size_t size, struct error *error)
{
    struct download *download = context;
    blob *unread = &download->unread;

    for (size_t done = 0, taken; done < size; done += taken) {
        if (!unread->len && !download_next(download, unread, error))
            return false;
        if (!unread->len)
            return FAIL(error, "the archive is cut short");
        taken = MIN(size - done, unread->len);
        memcpy((uint8_t *)data + done, unread->data, taken);
        *unread = blob_of(unread->data + taken, unread->len - taken);
    }
    return true;
}

struct archive_source download_source(struct download *download)
{
    return (struct archive_source){read_bytes, download};
}
