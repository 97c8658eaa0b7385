#include "proto/auth/results.h"

#include <sodium.h>
#include <string.h>

#include "proto/auth/sealing.h"
#include "proto/model/job_spec.h"
#include "proto/model/log_part.h"

#define PURPOSE_SEALED_REASON "gpool sealed reason"
enum {
    NUMBER_BYTES = sizeof(uint64_t)
};

_Static_assert(LOG_PART_SEAL_BYTES == NUMBER_BYTES + SEAL_OVERHEAD_BYTES,
               "a sealed part has a log tag and sealed text");

struct results_key results_key_of(const uint8_t *job_key, const uint8_t *request_id,
                                  uint32_t position)
{
    uint8_t job[HASH_BYTES + sizeof(position)];

    memcpy(job, request_id, HASH_BYTES);
    put_big_endian(job + HASH_BYTES, position, sizeof(position));
    return (struct results_key){keyed_hash(job_key, "gpool results key", job, sizeof(job))};
}

static blob part_context(struct arena *arena, uint64_t log_tag, int stream, uint64_t offset)
{
    return blob_of_text(arena_printf(arena, "gpool sealed log %ju %d %ju", (uintmax_t)log_tag,
                                     stream, (uintmax_t)offset));
}

static blob with_log_tag(struct arena *arena, uint64_t log_tag, blob rest)
{
    uint8_t *out = arena_alloc(arena, NUMBER_BYTES + rest.len);

    put_big_endian(out, log_tag, NUMBER_BYTES);
    memcpy(out + NUMBER_BYTES, rest.data, rest.len);
    return blob_of(out, NUMBER_BYTES + rest.len);
}

void log_part_seal(struct arena *arena, const struct results_key *key, uint64_t log_tag, int stream,
                   LogPart *part)
{
    if (!part->data.len)
        return;

    blob context = part_context(arena, log_tag, stream, part->offset);

    part->sealed = with_log_tag(arena, log_tag, seal(arena, key->hash.bytes, context, part->data));
    part->data = (blob){0};
}

bool log_part_unseal(struct arena *arena, const struct results_key *key, uint64_t *log_tag,
                     int stream, const LogPart *part, blob *text)
{
    blob sealed = part->sealed;

    if (sealed.len <= LOG_PART_SEAL_BYTES)
        return false;
    if (!*log_tag)
        *log_tag = get_big_endian(sealed.data, NUMBER_BYTES);
    return unseal(arena, key->hash.bytes, part_context(arena, *log_tag, stream, part->offset),
                  blob_of(sealed.data + NUMBER_BYTES, sealed.len - NUMBER_BYTES), text);
}

static struct hash end_hash(const struct results_key *key, uint64_t log_tag, uint64_t nonce,
                            const uint64_t *sizes)
{
    const uint64_t numbers[] = {log_tag, nonce, sizes[STREAM_OUT], sizes[STREAM_ERR]};
    uint8_t bytes[sizeof(numbers)];

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        put_big_endian(bytes + i * NUMBER_BYTES, numbers[i], NUMBER_BYTES);
    return keyed_hash(key->hash.bytes, "gpool end of log", bytes, sizeof(bytes));
}

blob log_end_mark_make(struct arena *arena, const struct results_key *key, uint64_t log_tag,
                       uint64_t nonce, const uint64_t *sizes)
{
    return with_log_tag(arena, log_tag, key_blob(end_hash(key, log_tag, nonce, sizes).bytes));
}

bool log_end_mark_verify(blob mark, const struct results_key *key, uint64_t log_tag, uint64_t nonce,
                         const uint64_t *sizes)
{
    if (mark.len != END_MARK_BYTES)
        return false;

    struct hash expected =
        end_hash(key, log_tag ? log_tag : get_big_endian(mark.data, NUMBER_BYTES), nonce, sizes);

    return sodium_memcmp(mark.data + NUMBER_BYTES, expected.bytes, HASH_BYTES) == 0;
}

blob ending_seal_reason(struct arena *arena, const struct results_key *key, const char *reason)
{
    return *reason ? seal(arena, key->hash.bytes, blob_of_text(PURPOSE_SEALED_REASON),
                          blob_of_text(reason))
                   : (blob){0};
}

char *ending_unseal_reason(struct arena *arena, const struct results_key *key, blob sealed)
{
    blob text;

    if (!sealed.len)
        return "";
    return unseal(arena, key->hash.bytes, blob_of_text(PURPOSE_SEALED_REASON), sealed, &text)
               ? blob_text(arena, text)
               : NULL;
}

struct hash ending_hash(const struct results_key *key, blob ending)
{
    return keyed_hash(key->hash.bytes, "gpool ending", ending.data, ending.len);
}

struct hash ending_list_hash(blob list)
{
    return hash_of(PURPOSE_ENDINGS, list);
}

struct hash tunnel_proof_key(const struct results_key *key, const uint8_t *owner_key)
{
    return keyed_hash(key->hash.bytes, "gpool tunnel proof key", owner_key, KEY_BYTES);
}

struct hash tunnel_key_proof(const struct hash *proof_key, blob worker_key)
{
    return keyed_hash(proof_key->bytes, "gpool tunnel proof", worker_key.data, worker_key.len);
}
