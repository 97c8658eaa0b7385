#include "store/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"

/* A whole page, so that a torn write cannot harm an earlier commit. */
enum {
    BLOCK_BYTES = 4096,
    BLOCK_COUNT = 128,
    DELETION = 0xffff
};

struct block {
    uint8_t checksum[crypto_shorthash_BYTES]; /* of the rest of the header, and the changes */
    uint8_t generation[8], length[2];
    uint8_t changes[BLOCK_BYTES - crypto_shorthash_BYTES - 10];
};

/* Followed by the key and the value. */
struct change {
    uint8_t table, key_length[2], value_length[2];
};

static size_t block_length(const struct block *block)
{
    return MIN(get_big_endian(block->length, sizeof(block->length)), sizeof(block->changes));
}

static void block_checksum(uint8_t *out, const struct block *block)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    size_t start = offsetof(struct block, generation), end = offsetof(struct block, changes);

    crypto_shorthash(out, (const uint8_t *)block + start, end - start + block_length(block), key);
}

static bool block_is_current(const struct journal *journal, const struct block *block)
{
    uint8_t expected[sizeof(block->checksum)];

    block_checksum(expected, block);
    return memcmp(expected, block->checksum, sizeof(expected)) == 0 &&
           get_big_endian(block->generation, sizeof(block->generation)) == journal->generation;
}

/* False if a change runs past the block's end. */
static bool block_redo(const struct block *block, journal_visitor *redo, void *context)
{
    const uint8_t *end = block->changes + block_length(block);

    for (const uint8_t *at = block->changes; at < end;) {
        const struct change *change = (const struct change *)at;
        size_t left = (size_t)(end - at);

        if (left < sizeof(*change))
            return false;

        size_t value_length = get_big_endian(change->value_length, sizeof(change->value_length));
        blob key =
            blob_of(change + 1, get_big_endian(change->key_length, sizeof(change->key_length)));
        blob value = blob_of(NULL, value_length == DELETION ? 0 : value_length);

        if (left < sizeof(*change) + key.len + value.len)
            return false;
        value.data = key.data + key.len;
        redo(context, change->table, key, value_length == DELETION ? NULL : &value);
        at = value.data + value.len;
    }
    return true;
}

/* Written out in full, so that a later sync has no file size or extents to save. */
static bool create(const char *path, struct error *error)
{
    void *zeros = xcalloc(BLOCK_COUNT, BLOCK_BYTES);
    bool created = file_write(path, zeros, BLOCK_COUNT * BLOCK_BYTES, error);

    free(zeros);
    return created;
}

bool journal_open(struct journal *journal, const char *folder, uint64_t generation,
                  journal_visitor *redo, void *context, struct error *error)
{
    struct block block;

    *journal = (struct journal){-1, xasprintf("%s/store.journal", folder), generation};
    if (!generation && !path_exists(journal->path) && !create(journal->path, error))
        return false;
    journal->fd = open(journal->path, O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        bool whole = read_all(journal->fd, &block, sizeof(block));

        if (whole && !block_is_current(journal, &block))
            continue;
        /* Only the last commit can be torn, so a gap before a good block is damage. */
        if (!whole || i != journal->used_blocks++ || !block_redo(&block, redo, context))
            return FAIL(error, "%s is missing or damaged; restore the folder from a backup",
                        journal->path);
    }
    return true;
}

void journal_close(struct journal *journal)
{
    if (journal->path && journal->fd >= 0)
        close(journal->fd);
    free(journal->path);
    buffer_free(&journal->changes);
}

void journal_note(struct journal *journal, int table, blob key, const blob *value)
{
    struct change change = {(uint8_t)table};

    /* A length that is cut short here belongs to a change that is too large for a block. */
    put_big_endian(change.key_length, key.len, sizeof(change.key_length));
    put_big_endian(change.value_length, value ? value->len : DELETION, sizeof(change.value_length));
    buffer_add(&journal->changes, &change, sizeof(change));
    buffer_add(&journal->changes, key.data, key.len);
    if (value)
        buffer_add(&journal->changes, value->data, value->len);
}

bool journal_commit(struct journal *journal)
{
    struct buffer *changes = &journal->changes;

    if (!changes->len)
        return true;

    struct block block = {0};

    if (changes->len > sizeof(block.changes) || journal->used_blocks == BLOCK_COUNT)
        return false;
    put_big_endian(block.generation, journal->generation, sizeof(block.generation));
    put_big_endian(block.length, changes->len, sizeof(block.length));
    memcpy(block.changes, changes->data, changes->len);
    block_checksum(block.checksum, &block);
    if (pwrite(journal->fd, &block, sizeof(block), (off_t)(journal->used_blocks++ * BLOCK_BYTES)) !=
            sizeof(block) ||
        fdatasync(journal->fd) != 0)
        die("cannot save to %s: %s", journal->path, strerror(errno));
    buffer_truncate(changes, 0);
    return true;
}

void journal_restart(struct journal *journal, uint64_t generation)
{
    journal->generation = generation;
    journal->used_blocks = 0;
    buffer_free(&journal->changes);
}
