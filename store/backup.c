#include "store/backup.h"

#include <string.h>

#define MAGIC_STEM "gpool-backup-"
#define MAGIC MAGIC_STEM "1\n"
enum {
    LENGTH_BYTES = 4,
    DIGEST_BYTES = crypto_generichash_BYTES,
    PIECE_BYTES = 256 * 1024,
    RECORDS_PER_COMMIT = 50000
};

static void add_message(struct buffer *out, const void *message)
{
    put_big_endian(buffer_extend(out, LENGTH_BYTES),
                   message ? protobuf_c_message_get_packed_size(message) : 0, LENGTH_BYTES);
    if (message)
        codec_append(out, message);
}

static void hash_since(struct backup_writer *writer, const struct buffer *out, size_t start)
{
    crypto_generichash_update(&writer->hash, (const uint8_t *)out->data + start, out->len - start);
}

void backup_start(struct backup_writer *writer, struct store *store,
                  const struct store_schema *schema, const BackupHeader *header, struct buffer *out)
{
    size_t start = out->len;

    writer->schema = schema;
    writer->snapshot = snapshot_take(store);
    crypto_generichash_init(&writer->hash, NULL, 0, DIGEST_BYTES);
    buffer_add_text(out, MAGIC);
    add_message(out, header);
    hash_since(writer, out, start);
}

void backup_abandon(struct backup_writer *writer)
{
    if (writer->snapshot)
        snapshot_drop(writer->snapshot);
    writer->snapshot = NULL;
}

bool backup_continue(struct backup_writer *writer, struct buffer *out, struct error *error)
{
    BackupEntry entry = BACKUP_ENTRY__INIT;
    size_t start = out->len;

    while (writer->snapshot && out->len - start < PIECE_BYTES) {
        const struct scan *at = snapshot_next(writer->snapshot);

        if (at && at->damaged)
            return FAIL(error, "%s; %s", scan_damage(at).text, writer->schema->remedy);
        if (at) {
            entry.table = (char *)writer->schema->tables[at->table];
            entry.key = blob_of(at->key.bytes, at->key.len);
            entry.value = at->value;
        } else {
            backup_abandon(writer);
        }
        add_message(out, at ? &entry : NULL);
    }
    hash_since(writer, out, start);
    if (!writer->snapshot)
        crypto_generichash_final(&writer->hash, buffer_extend(out, DIGEST_BYTES), DIGEST_BYTES);
    return true;
}

/* Takes the next message off `rest`. Returns false if that message is cut short. */
static bool take_message(blob *rest, blob *message)
{
    if (rest->len < LENGTH_BYTES)
        return false;
    *message = blob_of(rest->data + LENGTH_BYTES, get_big_endian(rest->data, LENGTH_BYTES));
    if (message->len > rest->len - LENGTH_BYTES)
        return false;
    *rest = blob_of(message->data + message->len, rest->len - LENGTH_BYTES - message->len);
    return true;
}

static blob messages_of(blob file)
{
    return blob_of(file.data + strlen(MAGIC), file.len - strlen(MAGIC) - DIGEST_BYTES);
}

static bool is_whole(blob file)
{
    uint8_t digest[DIGEST_BYTES];

    if (file.len < strlen(MAGIC) + DIGEST_BYTES || !blob_starts_with(file, MAGIC))
        return false;
    crypto_generichash(digest, DIGEST_BYTES, file.data, file.len - DIGEST_BYTES, NULL, 0);
    return memcmp(digest, file.data + file.len - DIGEST_BYTES, DIGEST_BYTES) == 0;
}

BackupHeader *backup_verify(struct arena *arena, blob file, const struct store_schema *schema,
                            struct error *error)
{
    BackupHeader *header = NULL;
    blob rest = is_whole(file) ? messages_of(file) : (blob){0}, packed;

    if (take_message(&rest, &packed))
        header = codec_unpack(arena, &backup_header__descriptor, packed);
    if (!blob_starts_with(file, MAGIC_STEM))
        error_set(error, "it is not a backup; 'gpool admin backup' makes one");
    else if (!blob_starts_with(file, MAGIC_STEM "1") ||
             (header && header->store_format > schema->format))
        error_set(error, "it is from a newer gpool; upgrade this one");
    else if (!header || !header->store_format || header->broker_seed.len != crypto_sign_SEEDBYTES)
        error_set(error, "it is damaged or cut short; copy it again, or use another backup");
    else
        return header;
    return NULL;
}

static bool load_entry(blob packed, struct store *store, const struct store_schema *schema)
{
    struct arena arena = {0};
    const BackupEntry *entry = codec_unpack(&arena, &backup_entry__descriptor, packed);
    int table = 0;

    while (entry && table < schema->table_count && strcmp(entry->table, schema->tables[table]) != 0)
        table++;

    bool known = entry && table < schema->table_count && entry->key.len &&
                 entry->key.len <= STORE_KEY_MOST_BYTES;

    if (known)
        store_put(store, table, key_of_bytes(entry->key), entry->value);
    arena_free(&arena);
    return known;
}

bool backup_load(blob file, struct store *store, const struct store_schema *schema,
                 struct error *error)
{
    blob rest = messages_of(file), packed;

    for (uint64_t count = 0; take_message(&rest, &packed); count++) {
        if (count && !packed.len)
            return true;
        if (count && !load_entry(packed, store, schema))
            break;
        if (count % RECORDS_PER_COMMIT == 0)
            store_commit(store);
    }
    return FAIL(error, "it has a record that this gpool does not know; upgrade this one");
}
