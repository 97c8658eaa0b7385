#include "proto/files/download.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "proto/files/sealed_chunks.h"

/* The chunks in flight come to about 4.5 MiB, which the broker must buffer for a slow network. */
enum {
    WINDOW_CHUNKS = 96
};

struct download {
    struct transfer *transfer;
    struct download_place place;
    const FileManifest *manifest;
    bool is_sealed;
    size_t entry_bytes; /* of an index: a chunk's hash, and then its key if it is sealed */
    blob index_chunks;  /* the manifest's entries for the index chunks */
    size_t next_index;  /* the number of the next index chunk to read */
    blob entries;       /* the unread part of the current index chunk */
    blob unread;
    uint64_t read_bytes, read_chunks;
    const struct archive_sink *sink; /* set during download_fill, until a write to it fails */
    bool reads_ahead;                /* inside write_to_sink, which must not ask the broker */
    uint8_t index[CHUNK_MOST_BYTES], filling_index[CHUNK_MOST_BYTES], chunk[CHUNK_MOST_BYTES];
    uint8_t unsealed[CHUNK_MOST_PACKED_BYTES];
};

struct download *download_start(struct transfer *transfer, struct download_place place,
                                const FileManifest *manifest)
{
    struct download *download = xcalloc(1, sizeof(*download));

    download->transfer = transfer;
    download->place = place;
    download->manifest = manifest;
    download->is_sealed = manifest->keys.len;
    download->entry_bytes = download->is_sealed ? sizeof(struct chunk_keys) : HASH_BYTES;
    download->index_chunks = download->is_sealed ? manifest->keys : manifest->index;
    return download;
}

void download_free(struct download *download)
{
    free(download);
}

static size_t entry_count(const struct download *download, blob entries)
{
    return entries.len / download->entry_bytes;
}

static struct chunk_keys entry_at(const struct download *download, blob entries, size_t number)
{
    struct chunk_keys entry = {0};

    memcpy(&entry, entries.data + number * download->entry_bytes, download->entry_bytes);
    return entry;
}

static struct hash name_at_broker(const struct download *download, const struct chunk_keys *entry)
{
    return download->is_sealed ? chunk_sealed_name(entry) : entry->hash;
}

/* Gives the packed chunk in a reply to GET. That is empty if it cannot be unsealed. */
static bool take_reply(struct download *download, const struct chunk_keys *entry,
                       struct transfer_reply reply, blob *packed, struct error *error)
{
    if (reply.code == TRANSFER_MISSING)
        return FAIL(error, "the broker no longer has all of the files");
    if (reply.code != TRANSFER_DONE)
        return false;
    download->transfer->moved_bytes += reply.body.len;
    *packed =
        download->is_sealed ? chunk_unseal(reply.body, entry, download->unsealed) : reply.body;
    return true;
}

static bool store_chunk(const struct download *download, const struct hash *hash, blob packed,
                        struct error *error)
{
    if (download->place.spares_disk &&
        !chunk_store_has_room(download->place.spares_disk, packed.len))
        return FAIL(error, "cannot store the downloaded files: %s", strerror(ENOSPC));
    return chunk_store_put(download->place.chunk_store, hash, packed, error) ||
           FAIL(error, "cannot store the downloaded files: %s", error->text);
}

/* Reads a chunk from the chunk store, or downloads it again if it was damaged or evicted. */
static blob read_chunk(struct download *download, const struct chunk_keys *entry, uint8_t *out,
                       struct error *error)
{
    blob raw = chunk_store_read(download->place.chunk_store, &entry->hash, out), packed;

    if (raw.len || download->reads_ahead)
        return raw;

    struct hash name = name_at_broker(download, entry);
    struct transfer_reply reply =
        transfer_ask(download->transfer, TRANSFER_GET, &name, (blob){0}, error);

    if (!take_reply(download, entry, reply, &packed, error))
        return raw;
    raw = chunk_unpack(packed, &entry->hash, out);
    if (!raw.len) {
        transfer_ask(download->transfer, TRANSFER_VERIFY, &name, (blob){0}, error);
        error_set(error,
                  "the files that the broker gave are damaged, or not the ones that were sent");
        return raw;
    }
    /* The chunk has been verified, so it is usable even if it cannot be stored. */
    store_chunk(download, &entry->hash, packed, error);
    return raw;
}

static size_t index_count(const struct download *download)
{
    return entry_count(download, download->index_chunks);
}

static blob read_index(struct download *download, size_t number, uint8_t *out, struct error *error)
{
    struct chunk_keys entry = entry_at(download, download->index_chunks, number);

    chunk_store_touch(download->place.chunk_store, &entry.hash);
    return read_chunk(download, &entry, out, error);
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

/* A chunk that cannot be unsealed is not stored, and read_chunk reports it in its turn. */
static bool store_reply(struct download *download, struct chunk_keys entry,
                        struct transfer_reply reply, struct error *error)
{
    blob packed;

    return take_reply(download, &entry, reply, &packed, error) &&
           (!packed.len || store_chunk(download, &entry.hash, packed, error));
}

static bool fill_index(struct download *download, size_t index, blob entries, struct error *error)
{
    struct transfer *transfer = download->transfer;
    size_t asked[WINDOW_CHUNKS], sent = 0, answered = 0, count = entry_count(download, entries);

    for (size_t next = 0; next < count || answered < sent;) {
        if (next < count && sent - answered < WINDOW_CHUNKS) {
            struct chunk_keys entry = entry_at(download, entries, next);

            if (!chunk_store_touch(download->place.chunk_store, &entry.hash)) {
                struct hash name = name_at_broker(download, &entry);

                if (answered == sent && !transfer_connect(transfer, error))
                    return false;
                asked[sent++ % WINDOW_CHUNKS] = next;
                transfer_send(transfer, TRANSFER_GET, &name, (blob){0});
            }
            next++;
            continue;
        }

        struct transfer_reply reply = transfer_await(transfer, error);
        size_t at = asked[answered++ % WINDOW_CHUNKS];

        if (!reply.code) {
            next = at;
            answered = sent;
        } else if (!store_reply(download, entry_at(download, entries, at), reply, error)) {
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
        blob entries = read_index(download, i, download->filling_index, error);

        if (!entries.len || !fill_index(download, i, entries, error))
            return false;
    }
    return true;
}

bool download_next(struct download *download, blob *bytes, struct error *error)
{
    const struct chunk_store *chunk_store = download->place.chunk_store;
    blob *entries = &download->entries;

    *bytes = (blob){0};
    while (!entry_count(download, *entries)) {
        if (download->next_index == index_count(download))
            return true;
        *entries = read_index(download, download->next_index, download->index, error);
        if (!entries->len)
            return false;
        download->next_index++;
    }

    struct chunk_keys entry = entry_at(download, *entries, 0);

    *bytes = read_chunk(download, &entry, download->chunk, error);
    if (!bytes->len)
        return false;
    download->read_chunks++;
    if (download->place.consumes)
        unlinkat(chunk_store->fd, chunk_store_name(chunk_store, &entry.hash).text, 0);
    *entries = blob_of(entries->data + download->entry_bytes, entries->len - download->entry_bytes);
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
