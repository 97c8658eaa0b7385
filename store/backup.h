/*
 * Writing and reading backup files. A file holds a line that names its format, a BackupHeader, a
 * BackupEntry for each record, an empty message, and the BLAKE2b-256 hash of all of those. Each
 * message is preceded by its length in four bytes.
 */
#pragma once

#include <sodium.h>

#include "proto/records.pb-c.h"
#include "store/store.h"

/* `hash` needs a stricter alignment than malloc gives, so allocate this with aligned_alloc. */
struct backup_writer {
    crypto_generichash_state hash;
    const struct store_schema *schema;
    struct snapshot *snapshot; /* NULL once the last piece is written */
};

/*
 * Each of these appends the file's next piece to `out`. backup_continue fails at a damaged record.
 */
void backup_start(struct backup_writer *writer, struct store *store,
                  const struct store_schema *schema, const BackupHeader *header,
                  struct buffer *out);
bool backup_continue(struct backup_writer *writer, struct buffer *out, struct error *error);
void backup_abandon(struct backup_writer *writer);

/* Verifies the whole file, and returns its header. Returns NULL on failure. */
BackupHeader *backup_verify(struct arena *arena, blob file, const struct store_schema *schema,
                            struct error *error);
/* Writes the records of a verified file into an empty store. */
bool backup_load(blob file, struct store *store, const struct store_schema *schema,
                 struct error *error);
