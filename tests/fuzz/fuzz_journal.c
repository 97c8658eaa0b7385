/*
 * The worker's redo journal. The input is a series of blocks, each a byte of faults, a length and
 * its changes. The checksums are added here, so the layout repeats that of store/journal.c.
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
    GENERATION = 7
};

enum fault {
    TORN = 1,
    STALE = 2,
    FILE_ENDS = 4
};

static void add_block(struct buffer *seed, uint8_t faults, blob key, const blob *value)
{
    struct journal noted = {0};

    journal_note(&noted, 0, key, value);
    journal_note(&noted, 1, key, NULL);
    buffer_add(seed, &faults, 1);
    put_big_endian(buffer_extend(seed, 2), noted.changes.len, 2);
    buffer_add(seed, noted.changes.data, noted.changes.len);
    journal_close(&noted);
    seed_bytes(blob_of(seed->data, seed->len));
}

void fuzz_seeds(struct arena *arena)
{
    blob key = blob_of_text("key"), small = blob_of_text("value");
    blob large = blob_of_text(arena_printf(arena, "%04062d", 0));
    struct buffer seed = {0};

    add_block(&seed, 0, key, &small);
    add_block(&seed, 0, key, NULL);
    add_block(&seed, TORN, key, &small);
    buffer_truncate(&seed, 0);
    add_block(&seed, 0, key, &large);
    buffer_free(&seed);
}

static void note_again(void *context, int table, blob key, const blob *value)
{
    journal_note(context, table, key, value);
}

static void write_journal(blob input, struct buffer *committed)
{
    static const uint8_t key[crypto_shorthash_KEYBYTES];
    static uint8_t file[BLOCK_COUNT][BLOCK_BYTES];
    size_t size = sizeof(file), used = 0;

    for (; input.len && used < BLOCK_COUNT; used++) {
        uint64_t faults = fuzz_take_number(&input, 1), claimed = fuzz_take_number(&input, 2);
        size_t len = MIN(claimed, BLOCK_BYTES - CHANGES_AT);
        blob changes = fuzz_take(&input, len);
        uint8_t *block = file[used];

        put_big_endian(block + GENERATION_AT, faults & STALE ? GENERATION - 1 : GENERATION, 8);
        put_big_endian(block + LENGTH_AT, claimed, 2);
        memcpy(block + CHANGES_AT, changes.data, changes.len);
        crypto_shorthash(block, block + GENERATION_AT, CHANGES_AT - GENERATION_AT + len, key);
        block[0] ^= faults & TORN;
        if (faults & FILE_ENDS)
            size = used * BLOCK_BYTES + len;
        if (!(faults & (TORN | STALE)))
            buffer_add(committed, block + CHANGES_AT, len);
    }
    fuzz_file("store.journal", blob_of(file, size));
    memset(file, 0, used * BLOCK_BYTES);
}

void fuzz_one(struct arena *arena, blob input)
{
    struct journal journal, redone = {0};
    struct buffer committed = {0};
    struct error error = {0};

    (void)arena;
    write_journal(input, &committed);

    bool whole = accepted(
        journal_open(&journal, fuzz_folder(), GENERATION, note_again, &redone, &error), &error);

    /* Nothing is redone but what was committed, and all of that unless damage is reported. */
    REQUIRE(blob_equal(
        blob_of(redone.changes.data, redone.changes.len),
        blob_of(committed.data, whole ? committed.len : MIN(committed.len, redone.changes.len))));
    journal_close(&journal);
    journal_close(&redone);
    buffer_free(&committed);
}
