#include "store/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/files.h"

enum {
    BLOCK_BYTES = 4096, /* a whole page, so that a torn write cannot harm an earlier commit */
    BLOCK_COUNT = 128,
    BLOCK_CHANGE_BYTES = BLOCK_BYTES - crypto_shorthash_BYTES - 10,
    COMMIT_MOST_BLOCKS = 16,
    DELETION = 0xffff
};
_Static_assert(COMMIT_MOST_BLOCKS *BLOCK_CHANGE_BYTES < DELETION, "a value's length must fit");

/* The bits of a block's `length`. */
enum {
    LENGTH_MASK = 0x0fff,
    HAS_NEXT = 0x8000,    /* the block's commit continues in the next block */
    HAS_PREVIOUS = 0x4000 /* the block's commit began in an earlier block */
};

/* Every block starts with a header, so a user's bytes can never be mistaken for one. */
struct block {
    uint8_t checksum[crypto_shorthash_BYTES]; /* covers the rest of the header, and the changes */
    uint8_t generation[8], length[2];
    uint8_t changes[BLOCK_CHANGE_BYTES];
};

/* The header of one change. The key and the value follow it. */
struct change {
    uint8_t table, key_length[2], value_length[2];
};

static unsigned block_bits(const struct block *block, unsigned mask)
{
    return (unsigned)get_big_endian(block->length, sizeof(block->length)) & mask;
}

static size_t block_length(const struct block *block)
{
    return MIN(block_bits(block, LENGTH_MASK), sizeof(block->changes));
}

static void block_checksum(uint8_t *out, const struct block *block)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    size_t start = offsetof(struct block, generation), end = offsetof(struct block, changes);

    crypto_shorthash(out, (const uint8_t *)block + start, end - start + block_length(block), key);
}

static bool block_is_of(const struct block *block, uint64_t generation)
{
    uint8_t expected[sizeof(block->checksum)];

    if (get_big_endian(block->generation, sizeof(block->generation)) != generation)
        return false;
    block_checksum(expected, block);
    return memcmp(expected, block->checksum, sizeof(expected)) == 0;
}

/* A journal that has been prepared never has a blank first block, not even after a torn write. */
static bool block_is_blank(const struct block *block)
{
    return sodium_is_zero((const uint8_t *)block, offsetof(struct block, changes));
}

/* Replays the changes of one commit. Returns false if one of them runs past the end. */
static bool commit_redo(blob changes, journal_visitor *redo, void *context)
{
    for (size_t at = 0; at < changes.len;) {
        const struct change *change = (const struct change *)(changes.data + at);
        size_t left = changes.len - at;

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
        at += sizeof(*change) + key.len + value.len;
    }
    return true;
}

void journal_init(struct journal *journal, const char *folder)
{
    *journal = (struct journal){-1, xasprintf("%s/store.journal", folder)};
}

void journal_close(struct journal *journal)
{
    if (journal->path)
        close_once(&journal->fd);
    free(journal->path);
    buffer_free(&journal->changes);
}

bool journal_redo(struct journal *journal, uint64_t generation, journal_visitor *redo,
                  void *context)
{
    int fd = open(journal->path, O_RDONLY | O_CLOEXEC);
    struct buffer commit = {0};
    bool is_sound = true, is_open = false;
    struct block block;

    for (size_t i = 0; is_sound && i < BLOCK_COUNT; i++) {
        is_sound = read_all(fd, &block, sizeof(block)) && (i || !block_is_blank(&block));
        if (!is_sound || !block_is_of(&block, generation))
            continue;
        /* Only the last commit can be torn, so a commit that begins after a gap means damage. */
        if (i != journal->used_blocks) {
            is_sound = block_bits(&block, HAS_PREVIOUS);
            continue;
        }
        journal->used_blocks++;
        is_sound = is_open == (block_bits(&block, HAS_PREVIOUS) != 0);
        is_open = block_bits(&block, HAS_NEXT);
        buffer_add(&commit, block.changes, block_length(&block));
        if (is_sound && !is_open) {
            is_sound = commit_redo(blob_of(commit.data, commit.len), redo, context);
            buffer_free(&commit);
        }
    }
    buffer_free(&commit);
    close_once(&fd);
    return is_sound;
}

bool journal_prepare(struct journal *journal, struct error *error)
{
    const size_t size = BLOCK_COUNT * BLOCK_BYTES;
    struct block first;
    struct stat file;

    /* The file is written out in full, so that later syncs have no size or extents to update. */
    if (stat(journal->path, &file) != 0 || (size_t)file.st_size != size) {
        void *zeros = xcalloc(1, size);
        bool created = file_write(journal->path, zeros, size, error);

        free(zeros);
        if (!created)
            return false;
    }
    journal->fd = open(journal->path, O_RDWR | O_CLOEXEC);
    return (journal->fd >= 0 && read_all(journal->fd, &first, sizeof(first)) &&
            (!block_is_blank(&first) ||
             (pwrite(journal->fd, "?", 1, 0) == 1 && fdatasync(journal->fd) == 0))) ||
           FAIL(error, "cannot write %s: %s", journal->path, strerror(errno));
}

void journal_note(struct journal *journal, int table, blob key, const blob *value)
{
    struct change change = {(uint8_t)table};
    size_t size = sizeof(change) + key.len + (value ? value->len : 0);

    journal->overflows |= journal->changes.len + size > COMMIT_MOST_BLOCKS * BLOCK_CHANGE_BYTES;
    if (journal->overflows)
        return;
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
    size_t count = howmany(changes->len, BLOCK_CHANGE_BYTES), size = count * BLOCK_BYTES;

    if (journal->overflows || journal->used_blocks + count > BLOCK_COUNT)
        return false;
    if (!count)
        return true;

    struct block *blocks = xcalloc(count, sizeof(*blocks));

    for (size_t i = 0; i < count; i++) {
        size_t start = i * BLOCK_CHANGE_BYTES, len = MIN(changes->len - start, BLOCK_CHANGE_BYTES);

        put_big_endian(blocks[i].generation, journal->generation, sizeof(blocks->generation));
        put_big_endian(blocks[i].length,
                       len | (i ? HAS_PREVIOUS : 0) | (i + 1 < count ? HAS_NEXT : 0),
                       sizeof(blocks->length));
        memcpy(blocks[i].changes, changes->data + start, len);
        block_checksum(blocks[i].checksum, &blocks[i]);
    }
    errno = ENOSPC; /* a short write sets no errno, and means a full disk */
    if (pwrite(journal->fd, blocks, size, (off_t)(journal->used_blocks * BLOCK_BYTES)) !=
            (ssize_t)size ||
        fdatasync(journal->fd) != 0)
        die("cannot save to %s: %s", journal->path, strerror(errno));
    journal->used_blocks += count;
    free(blocks);
    buffer_truncate(changes, 0);
    return true;
}

void journal_restart(struct journal *journal, uint64_t generation)
{
    journal->generation = generation;
    journal->used_blocks = 0;
    journal->overflows = false;
    buffer_free(&journal->changes);
}
