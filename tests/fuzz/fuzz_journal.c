/*
 * Replays a store's redo journal. The input is a series of blocks, each with a byte that chooses
 * faults, a length, and the changes. The harness adds the checksums, so it repeats the layout of
 * store/journal.c.
 */
#include <sodium.h>
#include <string.h>

#include "store/journal.h"
#include "tests/fuzz/fuzz.h"

enum {
    BLOCK_BYTES = 4096,
    BLOCK_COUNT = 128,
    GENERATION_AT = 8,
    LENGTH_AT = 16,
    CHANGES_AT = 18,
    GENERATION = 7,
    LENGTH_MASK = 0x0fff,
    HAS_NEXT = 0x8000,
    HAS_PREVIOUS = 0x4000
};

enum fault {
    TORN = 1,
    STALE = 2,
    FILE_ENDS = 4
};

static void add_block(struct buffer *seed, uint8_t faults, unsigned links, blob key,
                      const blob *value)
{
    struct journal noted = {0};

    journal_note(&noted, 0, key, value);
    journal_note(&noted, 1, key, NULL);
    buffer_add(seed, &faults, 1);
    put_big_endian(buffer_extend(seed, 2), noted.changes.len | links, 2);
    buffer_add(seed, noted.changes.data, noted.changes.len);
    journal_close(&noted);
    seed_bytes(blob_of(seed->data, seed->len));
}

void fuzz_seeds(struct arena *arena)
{
    blob key = blob_of_text("key"), small = blob_of_text("value");
    blob large = blob_of_text(arena_printf(arena, "%04062d", 0));
    struct buffer seed = {0};

    add_block(&seed, 0, HAS_NEXT, key, &small);
    add_block(&seed, 0, HAS_PREVIOUS, key, NULL);
    add_block(&seed, TORN, 0, key, &small);
    buffer_truncate(&seed, 0);
    add_block(&seed, 0, 0, key, &large);
    buffer_free(&seed);
}

static void note_again(void *redone, int table, blob key, const blob *value)
{
    uint8_t head[5] = {(uint8_t)table};

    put_big_endian(head + 1, key.len, 2);
    put_big_endian(head + 3, value ? value->len : UINT16_MAX, 2);
    buffer_add(redone, head, sizeof(head));
    buffer_add(redone, key.data, key.len);
    if (value)
        buffer_add(redone, value->data, value->len);
}

static void write_journal(blob input, struct buffer *committed)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    static uint8_t file[BLOCK_COUNT][BLOCK_BYTES];
    size_t size = sizeof(file), used = 0, whole_bytes = 0;
    bool has_gap = false;

    for (; input.len && used < BLOCK_COUNT; used++) {
        uint64_t faults = fuzz_take_number(&input, 1), claimed = fuzz_take_number(&input, 2);
        size_t len = MIN(claimed & LENGTH_MASK, BLOCK_BYTES - CHANGES_AT);
        blob changes = fuzz_take(&input, len);
        uint8_t *block = file[used];

        put_big_endian(block + GENERATION_AT, faults & STALE ? GENERATION - 1 : GENERATION, 8);
        put_big_endian(block + LENGTH_AT, claimed, 2);
        memcpy(block + CHANGES_AT, changes.data, changes.len);
        crypto_shorthash(block, block + GENERATION_AT, CHANGES_AT - GENERATION_AT + len, key);
        block[0] ^= faults & TORN;
        if (faults & FILE_ENDS)
            size = used * BLOCK_BYTES + len;
        has_gap |= faults & (TORN | STALE);
        if (has_gap && (faults & (TORN | STALE) || claimed & HAS_PREVIOUS))
            continue;
        buffer_add(committed, block + CHANGES_AT, len);
        if (!(claimed & HAS_NEXT))
            whole_bytes = committed->len;
    }
    if (committed->len)
        buffer_truncate(committed, whole_bytes);
    fuzz_file("store.journal", blob_of(file, size));
    memset(file, 0, used * BLOCK_BYTES);
}

void fuzz_one(struct arena *arena, blob input)
{
    struct buffer committed = {0}, redone = {0};
    struct journal journal;

    (void)arena;
    write_journal(input, &committed);
    journal_init(&journal, fuzz_folder());

    bool whole = journal_redo(&journal, GENERATION, note_again, &redone);

    /* Only committed changes may be redone, and all of them must be unless damage is reported. */
    REQUIRE(blob_equal(
        blob_of(redone.data, redone.len),
        blob_of(committed.data, whole ? committed.len : MIN(committed.len, redone.len))));
    journal_close(&journal);
    buffer_free(&redone);
    buffer_free(&committed);
}
