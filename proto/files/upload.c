#include "proto/files/upload.h"

#include <string.h>

#include "proto/files/sealed_chunks.h"
#include "proto/model/job_spec.h"

/* Chunks are buffered until the broker has them: usually about 9 MiB, and at most 24 MiB. */
enum {
    WINDOW_CHUNKS = 192
};

struct pending_chunk {
    struct hash name;
    struct chunk_keys keys; /* only if it is sealed */
    struct buffer raw;
    bool is_sealed, is_index, is_done;
};

/* A request in flight, with the slots that it is about. A PUT is about one slot. */
struct request {
    uint64_t first;
    uint32_t count;
    bool is_put;
};

struct upload {
    struct transfer *transfer;
    const uint8_t *secret;
    struct chunker chunker;
    /* The chunks that are being filled: of the archive, the clear index and the sealed index. */
    struct buffer chunk, index_chunk, keys_chunk;
    struct buffer index, keys; /* as in FileManifest */
    uint64_t bytes, done_bytes;
    uint64_t samples[FILE_MANIFEST_MOST_SAMPLES + 1]; /* the smallest seen, in ascending order */
    size_t sample_count;
    struct pending_chunk slots[WINDOW_CHUNKS];
    uint64_t oldest, asked, added; /* running counts of slots; see slot_at */
    struct request requests[WINDOW_CHUNKS];
    uint64_t answered, sent;
    uint8_t packed[CHUNK_MOST_PACKED_BYTES];
};

struct upload *upload_start(struct transfer *transfer, const uint8_t *secret)
{
    struct upload *upload = xcalloc(1, sizeof(*upload));

    upload->transfer = transfer;
    upload->secret = secret;
    chunker_init(&upload->chunker, secret);
    return upload;
}

void upload_free(struct upload *upload)
{
    for (size_t i = 0; i < WINDOW_CHUNKS; i++)
        buffer_free(&upload->slots[i].raw);
    buffer_free(&upload->chunk);
    buffer_free(&upload->index_chunk);
    buffer_free(&upload->keys_chunk);
    buffer_free(&upload->index);
    buffer_free(&upload->keys);
    free(upload);
}

static struct pending_chunk *slot_at(struct upload *upload, uint64_t number)
{
    return &upload->slots[number % WINDOW_CHUNKS];
}

/*
 * Asks the broker which of the new chunks it has, as long as at least `least` of them are waiting.
 */
static void ask(struct upload *upload, uint64_t least)
{
    while (upload->added - upload->asked >= least) {
        struct request request = {
            upload->asked, (uint32_t)MIN(upload->added - upload->asked, TRANSFER_MOST_ASKED)};
        struct hash hashes[TRANSFER_MOST_ASKED];

        for (uint32_t i = 0; i < request.count; i++)
            hashes[i] = slot_at(upload, upload->asked++)->name;
        upload->requests[upload->sent++ % WINDOW_CHUNKS] = request;
        transfer_send(upload->transfer, TRANSFER_HAS, NULL,
                      blob_of(hashes, request.count * sizeof(*hashes)));
    }
}

static void put(struct upload *upload, uint64_t number)
{
    struct pending_chunk *slot = slot_at(upload, number);
    blob raw = blob_of(slot->raw.data, slot->raw.len);
    blob packed = slot->is_sealed ? chunk_seal(raw, &slot->keys, upload->packed)
                                  : chunk_pack(raw, upload->packed);

    upload->requests[upload->sent++ % WINDOW_CHUNKS] = (struct request){number, 1, true};
    upload->transfer->moved_bytes += packed.len;
    transfer_send(upload->transfer, TRANSFER_PUT, &slot->name, packed);
}

/* Frees the slots at the front of the window whose chunks the broker has. */
static void retire(struct upload *upload)
{
    const struct transfer *transfer = upload->transfer;

    for (const struct pending_chunk *slot;
         upload->oldest < upload->asked && (slot = slot_at(upload, upload->oldest))->is_done;
         upload->oldest++)
        upload->done_bytes += slot->is_index ? 0 : slot->raw.len;
    if (transfer->progress)
        transfer->progress(transfer->progress_context, upload->done_bytes);
}

static bool take_reply(struct upload *upload, struct error *error)
{
    if (upload->transfer->connection.state != CONNECTION_UP) {
        if (!transfer_connect(upload->transfer, error))
            return false;
        upload->asked = upload->oldest;
        upload->answered = upload->sent;
        for (uint64_t number = upload->oldest; number < upload->added; number++)
            slot_at(upload, number)->is_done = false;
    }
    ask(upload, upload->answered == upload->sent ? 1 : TRANSFER_MOST_ASKED);

    struct transfer_reply reply = transfer_await(upload->transfer, error);
    struct request request = upload->requests[upload->answered % WINDOW_CHUNKS];

    if (!reply.code || reply.code == TRANSFER_FAILED)
        return !reply.code;
    if (reply.code != TRANSFER_DONE || (!request.is_put && reply.body.len != request.count))
        return FAIL(error, "the broker's reply is not understood; upgrade gpool");
    upload->answered++;
    for (uint32_t i = 0; i < request.count; i++) {
        if (request.is_put || reply.body.data[i])
            slot_at(upload, request.first + i)->is_done = true;
        else
            put(upload, request.first + i);
    }
    retire(upload);
    return true;
}

/* Names the chunk in `raw`. It will be sealed unless `secret` is NULL. */
static struct pending_chunk name_chunk(const struct buffer *raw, const uint8_t *secret,
                                       bool is_index)
{
    struct pending_chunk chunk = {.is_sealed = secret != NULL, .is_index = is_index};
    blob bytes = blob_of(raw->data, raw->len);

    if (secret)
        chunk.keys = chunk_keys_of(bytes, secret);
    chunk.name = secret ? chunk_sealed_name(&chunk.keys) : chunk_hash(bytes);
    return chunk;
}

/* Takes over the bytes in `raw`, and leaves it empty. */
static bool enqueue(struct upload *upload, struct pending_chunk chunk, struct buffer *raw,
                    struct error *error)
{
    while (upload->added - upload->oldest == WINDOW_CHUNKS)
        if (!take_reply(upload, error))
            return false;

    struct pending_chunk *slot = slot_at(upload, upload->added++);

    chunk.raw = *raw;
    *raw = slot->raw;
    *slot = chunk;
    buffer_truncate(raw, 0);
    ask(upload, TRANSFER_MOST_ASKED);
    return true;
}

static bool end_index_chunk(struct upload *upload, struct error *error)
{
    struct pending_chunk chunk = name_chunk(&upload->index_chunk, NULL, true);

    buffer_add(&upload->index, chunk.name.bytes, HASH_BYTES);
    return enqueue(upload, chunk, &upload->index_chunk, error);
}

/* Like enqueue, and also lists the chunk in the clear index. */
static bool enqueue_listed(struct upload *upload, struct pending_chunk chunk, struct buffer *raw,
                           struct error *error)
{
    buffer_add(&upload->index_chunk, chunk.name.bytes, HASH_BYTES);
    return enqueue(upload, chunk, raw, error) &&
           (upload->index_chunk.len < (size_t)INDEX_CHUNK_HASHES * HASH_BYTES ||
            end_index_chunk(upload, error));
}

static bool end_keys_chunk(struct upload *upload, struct error *error)
{
    struct pending_chunk chunk = name_chunk(&upload->keys_chunk, upload->secret, true);

    buffer_add(&upload->keys, &chunk.keys, sizeof(chunk.keys));
    return enqueue_listed(upload, chunk, &upload->keys_chunk, error);
}

static void note_sample(struct upload *upload, const struct hash *name)
{
    uint64_t sample = get_big_endian(name->bytes, sizeof(sample));
    size_t at = 0;

    while (at < upload->sample_count && upload->samples[at] < sample)
        at++;
    if (at < upload->sample_count && upload->samples[at] == sample)
        return;
    memmove(upload->samples + at + 1, upload->samples + at,
            (upload->sample_count - at) * sizeof(sample));
    upload->samples[at] = sample;
    upload->sample_count = MIN(upload->sample_count + 1, FILE_MANIFEST_MOST_SAMPLES);
}

static bool end_chunk(struct upload *upload, struct error *error)
{
    struct pending_chunk chunk = name_chunk(&upload->chunk, upload->secret, false);

    note_sample(upload, &chunk.name);
    if (chunk.is_sealed)
        buffer_add(&upload->keys_chunk, &chunk.keys, sizeof(chunk.keys));
    return enqueue_listed(upload, chunk, &upload->chunk, error) &&
           (upload->keys_chunk.len < INDEX_CHUNK_HASHES * sizeof(chunk.keys) ||
            end_keys_chunk(upload, error));
}

static bool write_bytes(void *context, const void *data, size_t size, struct error *error)
{
    struct upload *upload = context;

    upload->bytes += size;
    for (size_t done = 0, taken; done < size; done += taken) {
        bool is_whole;

        taken =
            chunker_take(&upload->chunker, (const uint8_t *)data + done, size - done, &is_whole);
        buffer_add(&upload->chunk, (const uint8_t *)data + done, taken);
        if (is_whole && !end_chunk(upload, error))
            return false;
    }
    return true;
}

struct archive_sink upload_sink(struct upload *upload)
{
    return (struct archive_sink){write_bytes, upload};
}

bool upload_finish(struct upload *upload, struct arena *arena, FileManifest *manifest,
                   struct error *error)
{
    if ((upload->chunk.len && !end_chunk(upload, error)) ||
        (upload->keys_chunk.len && !end_keys_chunk(upload, error)) ||
        (upload->index_chunk.len && !end_index_chunk(upload, error)))
        return false;
    ask(upload, 1);
    while (upload->oldest < upload->added)
        if (!take_reply(upload, error))
            return false;
    manifest->index = blob_copy(arena, blob_of(upload->index.data, upload->index.len));
    manifest->keys = blob_copy(arena, blob_of(upload->keys.data, upload->keys.len));
    manifest->bytes = upload->bytes;
    manifest->samples = arena_copy(arena, upload->samples, sizeof(upload->samples));
    manifest->n_samples = upload->sample_count;
    return true;
}

bool upload_commit(struct transfer *transfer, const FileManifest *manifest, struct error *error)
{
    blob packed = codec_pack(&transfer->arena, manifest);
    enum transfer_code code = transfer_ask(transfer, TRANSFER_COMMIT, NULL, packed, error).code;

    if (code == TRANSFER_MISSING)
        error_set(error, "the broker dropped some of the files to make room for others that were "
                         "being sent; try again");
    return code == TRANSFER_DONE;
}
