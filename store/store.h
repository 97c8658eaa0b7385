/*
 * Ordered tables of checksummed records in one LMDB file, with a format version.
 *
 * This is the main header of store/, which keeps the broker's and the workers' state on disk. The
 * folder also has the redo log that makes small commits fast (journal.h), backup files (backup.h),
 * the broker's tables (broker_tables.h) and its index of GPUs (discovery.h). This folder may use
 * base, proto and their subfolders.
 *
 * Reads and writes share one transaction, which store_commit makes durable. Until then the
 * program's memory is ahead of the disk, so any failure here ends the process, and so does a
 * damaged record. The bytes that a read returns are valid until the next write or commit.
 */
#pragma once

#include "base/error.h"
#include "proto/model/codec.h"

enum {
    STORE_MOST_TABLES = 48,
    STORE_KEY_MOST_BYTES = 320
};

struct store_schema {
    const char *kind; /* which program owns the store, such as "broker" */
    uint32_t format;
    const char *const *tables;
    int table_count;
    const char *remedy; /* the advice that ends each message about damage */
};

/* A record's key. Numbers are big-endian and text ends in a NUL, so keys sort part by part. */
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
/* These return the id in a key's first or last eight bytes. */
uint64_t key_first_id(const struct key *key);
uint64_t key_last_id(const struct key *key);

struct store;

/*
 * Opens or creates the store, and replays its journal. Returns NULL on failure. A store of an
 * earlier format is opened as it is, and the caller must migrate it.
 */
struct store *store_open(const char *folder, const struct store_schema *schema,
                         struct error *error);
/*
 * Like store_open, but also succeeds if the journal is damaged, and then sets `*is_whole` to false.
 * The next commit permanently discards the part of the journal that could not be replayed.
 */
struct store *store_salvage(const char *folder, const struct store_schema *schema, bool *is_whole,
                            struct error *error);
/*
 * Commits, and switches to a read-only view of the store as it is at this moment. That view blocks
 * no other process. Nothing may be written afterwards.
 */
void store_make_read_only(struct store *store);
uint32_t store_format(const struct store *store);
/* Records another format. Like any write, this lasts only once it is committed. */
void store_set_format(struct store *store, uint32_t format);
/* Closes the store, and discards what was not committed. */
void store_close(struct store *store);
/* Makes all writes so far durable. It costs nothing if there were none. */
void store_commit(struct store *store);

/* Commits to the LMDB file itself, so that no change is left only in the journal. */
void store_checkpoint(struct store *store);
/*
 * Between these two calls, small commits go to the journal. Each of them also commits. Only the
 * process that holds the folder's lock may call them, though others may still open the store.
 */
void store_start_journal(struct store *store);
void store_stop_journal(struct store *store);

/*
 * Makes a checkpoint when one is due. Once the store has been idle for a while, it also returns the
 * store's mapped pages and the heap's free memory to the system. Call it after a commit, whenever
 * the program wakes, and no later than the steady time that it returns.
 */
int64_t store_maintain(struct store *store);

/* Preallocates this much disk space for the next writes. Returns false if the disk is too full. */
bool store_make_room(struct store *store, uint64_t bytes);
uint64_t store_disk_free_bytes(const struct store *store);

void store_put(struct store *store, int table, struct key key, blob value);
void store_delete(struct store *store, int table, struct key key);
/* Deletes every record whose key starts with `prefix`, including damaged ones. */
void store_delete_prefix(struct store *store, int table, struct key prefix);
bool store_has(struct store *store, int table, struct key key);
bool store_get(struct store *store, int table, struct key key, blob *value);
/* Packs a protobuf message, and stores it as a record. */
void store_save(struct store *store, int table, struct key key, const void *message);
/* Unpacks a record into `arena`. Returns NULL if there is no such record. */
void *store_load(struct store *store, int table, struct key key, struct arena *arena,
                 const ProtobufCMessageDescriptor *type);

/* An iterator over a table. The table may be written between its steps. */
struct scan {
    struct store *store;
    int table;
    struct key key;
    blob value;
    size_t prefix_len;
    bool started;
    bool tolerant; /* set this to have damage reported in `damaged` instead of ending the process */
    bool damaged;
};

/* Starts a scan of every record from the key `first` on. Call scan_next to reach the first one. */
struct scan scan_from(struct store *store, int table, struct key first);
/* Starts a scan of the records whose keys start with `prefix`. */
struct scan scan_prefix(struct store *store, int table, struct key prefix);
bool scan_next(struct scan *scan);
/* Moves to the last record at or before the key that the scan was made with. */
bool scan_floor(struct scan *scan);
void *scan_load(struct scan *scan, struct arena *arena, const ProtobufCMessageDescriptor *type);
/* Returns an error that names the damaged record at which the scan stands. */
struct error scan_damage(const struct scan *scan);

/*
 * A view of the store as of its last checkpoint, which later writes do not change. LMDB cannot
 * reuse pages while one is open, so the file grows.
 */
struct snapshot;

struct snapshot *snapshot_take(struct store *store);
/* Returns a tolerant scan that stands at the next record of any table, or NULL after the last. */
const struct scan *snapshot_next(struct snapshot *snapshot);
void snapshot_drop(struct snapshot *snapshot);
