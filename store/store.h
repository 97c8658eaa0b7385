/*
 * Ordered tables of checksummed records in one LMDB file, with a format version.
 *
 * Reads and writes share one transaction, which store_commit makes durable. Memory is ahead of
 * the disk until then, so any failure here, a damaged record included, ends the process.
 * Bytes that a read returns are good until the next write or commit.
 */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

enum {
    STORE_MOST_TABLES = 32,
    STORE_KEY_MOST_BYTES = 320
};

struct store_schema {
    const char *kind; /* whose store it is */
    uint32_t format;
    const char *const *tables;
    int table_count;
    const char *remedy; /* for damage */
};

/* Numbers are big-endian and text ends in a NUL, so keys sort by their parts. */
struct key {
    size_t len;
    uint8_t bytes[STORE_KEY_MOST_BYTES];
};

struct key key_of_id(uint64_t id);
struct key key_of_ids(uint64_t first, uint64_t second);
struct key key_of_text(const char *text);
struct key key_of_bytes(blob bytes);
void key_add_id(struct key *key, uint64_t id);
void key_add_text(struct key *key, const char *text);
/* The id in a key's first or last eight bytes. */
uint64_t key_first_id(const struct key *key);
uint64_t key_last_id(const struct key *key);

struct store;

/* NULL on failure. */
struct store *store_open(const char *folder, const struct store_schema *schema,
                         struct error *error);
/* Also where the journal is damaged. The next commit then gives its rest up for good. */
struct store *store_salvage(const char *folder, const struct store_schema *schema, bool *is_whole,
                            struct error *error);
/* From here on, reads see the store as it is now and hold up no other process. No more writes. */
void store_make_read_only(struct store *store);
/* Drops what was not committed. */
void store_close(struct store *store);
/* Costs nothing if nothing was written. */
void store_commit(struct store *store);

/* A commit that leaves nothing in the journal alone. */
void store_checkpoint(struct store *store);
/*
 * Between these, small commits go through journal.h. Both commit. They are for the one process
 * that has claimed the folder; others may still open the store.
 */
void store_start_journal(struct store *store);
void store_stop_journal(struct store *store);

/*
 * Call after a commit, whenever the program wakes, and by the steady time that it returns. It makes
 * the checkpoints, and once the store has been idle for a while, gives its pages and the heap's
 * free memory back to the system.
 */
int64_t store_maintain(struct store *store);

/* Sets this much disk aside for what is written next. False if the disk has no such room. */
bool store_make_room(struct store *store, uint64_t bytes);
uint64_t store_disk_free_bytes(const struct store *store);

void store_put(struct store *store, int table, struct key key, blob value);
void store_delete(struct store *store, int table, struct key key);
/* Damaged records too. */
void store_delete_prefix(struct store *store, int table, struct key prefix);
bool store_has(struct store *store, int table, struct key key);
bool store_get(struct store *store, int table, struct key key, blob *value);
void store_save(struct store *store, int table, struct key key, const void *message);
/* NULL if there is no such record. */
void *store_load(struct store *store, int table, struct key key, struct arena *arena,
                 const ProtobufCMessageDescriptor *type);

/* A position in a table. The table may be written between steps. */
struct scan {
    struct store *store;
    int table;
    struct key key;
    blob value;
    size_t prefix_len;
    bool started;
    bool tolerant; /* set this to learn of damage, instead of ending the process */
    bool damaged;
};

/* Every record from `first` on. */
struct scan scan_from(struct store *store, int table, struct key first);
/* The records whose keys start with `prefix`. */
struct scan scan_prefix(struct store *store, int table, struct key prefix);
bool scan_next(struct scan *scan);
/* Moves to the last record at or before the key that the scan was made with. */
bool scan_floor(struct scan *scan);
void *scan_load(struct scan *scan, struct arena *arena, const ProtobufCMessageDescriptor *type);
/* Names the damaged record that the scan is at. */
struct error scan_damage(const struct scan *scan);

/* The store as of its last checkpoint, however it changes. Its file grows while one is kept. */
struct snapshot;

struct snapshot *snapshot_take(struct store *store);
/* A tolerant scan at the next record of any table, or NULL after the last. */
const struct scan *snapshot_next(struct snapshot *snapshot);
void snapshot_drop(struct snapshot *snapshot);
