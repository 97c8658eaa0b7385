/*
 * Reads backup files. The harness corrects the checksum, so that the code behind that check is
 * reached.
 */
#include <string.h>

#include "store/backup.h"
#include "store/broker_tables.h"
#include "tests/fuzz/samples.h"
#include "tests/standin/memory_store.h"

static struct buffer back_up(struct store *store)
{
    BackupHeader header = BACKUP_HEADER__INIT;
    struct backup_writer writer;
    struct buffer file = {0};
    struct error error;

    header.broker_seed = key_blob(sample_keys(SAMPLE_BROKER)->seed);
    backup_start(&writer, store, &broker_schema, &header, &file);
    while (writer.snapshot)
        REQUIRE(backup_continue(&writer, &file, &error));
    return file;
}

void fuzz_seeds(struct arena *arena)
{
    struct store *store = store_open("seed", &broker_schema, NULL);

    store_save(store, TABLE_SPECS, key_of_id(1), sample_spec(arena, NULL));
    store_put(store, TABLE_UNFINISHED, key_of_id(1), (blob){0});

    struct buffer file = back_up(store);

    seed_bytes(blob_of(file.data, file.len - crypto_generichash_BYTES));
    buffer_free(&file);
    disks_erase(NULL);
}

static bool restore(struct arena *arena, blob file, struct store *store)
{
    struct error error = {0};

    return accepted(backup_verify(arena, file, &broker_schema, &error), &error) &&
           accepted(backup_load(file, store, &broker_schema, &error), &error);
}

void fuzz_one(struct arena *arena, blob input)
{
    struct store *first = store_open("first", &broker_schema, NULL);
    struct store *second = store_open("second", &broker_schema, NULL);
    blob file = blob_of(arena_alloc(arena, input.len + crypto_generichash_BYTES),
                        input.len + crypto_generichash_BYTES);

    memcpy(file.data, input.data, input.len);
    crypto_generichash(file.data + input.len, crypto_generichash_BYTES, file.data, input.len, NULL,
                       0);
    if (restore(arena, file, first)) {
        struct buffer once = back_up(first);

        REQUIRE(restore(arena, blob_of(once.data, once.len), second));

        struct buffer twice = back_up(second);

        REQUIRE(blob_equal(blob_of(once.data, once.len), blob_of(twice.data, twice.len)));
        buffer_free(&once);
        buffer_free(&twice);
    }
    disks_erase(NULL);
}
