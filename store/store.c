#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/files.h"
#include "store/internal.h"

/* Address space, not disk: the file grows only as it is used. */
#define MAP_BYTES ((size_t)1 << 38)
#define LEAST_MAP_BYTES ((size_t)1 << 28)
enum {
    CHECKSUM_BYTES = crypto_shorthash_BYTES
};

void store_require(const struct store *store, int status, const char *doing)
{
    if (status != 0)
        die("cannot %s %s: %s%s%s", doing, store->path, mdb_strerror(status),
            status < 0 ? "; " : "", status < 0 ? store->schema->remedy : "");
}

MDB_txn *store_transaction(struct store *store)
{
    if (!store->txn)
        store_require(store, mdb_txn_begin(store->env, NULL, 0, &store->txn), "open");
    return store->txn;
}

/* A kept cursor makes a step to a neighbouring key cheap. */
static MDB_cursor *cursor(struct store *store, int table)
{
    if (!store->cursors[table])
        store_require(
            store,
            mdb_cursor_open(store_transaction(store), store->tables[table], &store->cursors[table]),
            "read");
    return store->cursors[table];
}

/* Keyed by the record's key, so that a value under the wrong key fails too. */
static void checksum(uint8_t *out, MDB_val key, blob value)
{
    static const uint8_t fixed[crypto_shorthash_KEYBYTES];
    uint8_t seed[crypto_shorthash_KEYBYTES] = {0};

    crypto_shorthash(seed, key.mv_data, key.mv_size, fixed);
    crypto_shorthash(out, value.len ? value.data : fixed, value.len, seed);
}

struct error scan_damage(const struct scan *scan)
{
    char hex[2 * STORE_KEY_MOST_BYTES + 1];
    struct error error;

    sodium_bin2hex(hex, sizeof(hex), scan->key.bytes, scan->key.len);
    error_set(&error, "record %s of table '%s' in %s is damaged", hex,
              scan->store->schema->tables[scan->table], scan->store->path);
    return error;
}

static void note_damage(struct scan *scan)
{
    scan->damaged = true;
    if (!scan->tolerant)
        die("%s; %s", scan_damage(scan).text, scan->store->schema->remedy);
}

/* Returns whether it is sound. */
static bool take_value(MDB_val key, MDB_val stored, blob *value)
{
    uint8_t expected[CHECKSUM_BYTES];
    size_t skipped = MIN(stored.mv_size, CHECKSUM_BYTES);

    *value = blob_of((uint8_t *)stored.mv_data + skipped, stored.mv_size - skipped);
    checksum(expected, key, *value);
    return skipped == CHECKSUM_BYTES && memcmp(expected, stored.mv_data, CHECKSUM_BYTES) == 0;
}

void scan_place(struct scan *scan, MDB_val key, MDB_val stored)
{
    bool is_sound = take_value(key, stored, &scan->value);

    scan->key.len = MIN(key.mv_size, STORE_KEY_MOST_BYTES);
    memmove(scan->key.bytes, key.mv_data, scan->key.len);
    scan->started = true;
    scan->damaged = false;
    if (!is_sound)
        note_damage(scan);
}

static MDB_val raw_key(const struct key *key)
{
    return (MDB_val){key->len, (void *)key->bytes};
}

void store_change(void *context, int table, blob key, const blob *value)
{
    struct store *store = context;
    MDB_val where = {key.len, key.data};

    if (table >= store->schema->table_count)
        die("the journal beside %s is damaged; %s", store->path, store->schema->remedy);
    if (!value) {
        int status = mdb_del(store_transaction(store), store->tables[table], &where, NULL);

        store_require(store, status == MDB_NOTFOUND ? 0 : status, "write to");
        return;
    }

    MDB_val room = {CHECKSUM_BYTES + value->len, NULL};

    store->uncommitted_bytes += key.len + room.mv_size;

    store_require(store, mdb_cursor_put(cursor(store, table), &where, &room, MDB_RESERVE),
                  "write to");
    checksum(room.mv_data, (MDB_val){key.len, key.data}, *value);
    if (value->len)
        memcpy((uint8_t *)room.mv_data + CHECKSUM_BYTES, value->data, value->len);
}

static void note_and_change(struct store *store, int table, const struct key *key,
                            const blob *value)
{
    if (store->journal.generation)
        journal_note(&store->journal, table, blob_of(key->bytes, key->len), value);
    store_change(store, table, blob_of(key->bytes, key->len), value);
}

void store_put(struct store *store, int table, struct key key, blob value)
{
    note_and_change(store, table, &key, &value);
}

void store_delete(struct store *store, int table, struct key key)
{
    note_and_change(store, table, &key, NULL);
}

static bool cursor_move(struct store *store, int table, MDB_val *key, MDB_val *value,
                        MDB_cursor_op move)
{
    int status = mdb_cursor_get(cursor(store, table), key, value, move);

    store_require(store, status == MDB_NOTFOUND ? 0 : status, "read");
    return status == 0;
}

bool store_get(struct store *store, int table, struct key key, blob *value)
{
    MDB_val where = raw_key(&key), stored;

    if (!cursor_move(store, table, &where, &stored, MDB_SET))
        return false;
    if (!take_value(where, stored, value))
        note_damage(&(struct scan){store, table, key});
    return true;
}

static bool scan_is_at(const struct scan *scan, MDB_val key)
{
    return blob_equal(blob_of(key.mv_data, key.mv_size), blob_of(scan->key.bytes, scan->key.len));
}

static bool scan_take(struct scan *scan, MDB_val key, MDB_val stored)
{
    if (key.mv_size < scan->prefix_len ||
        memcmp(key.mv_data, scan->key.bytes, scan->prefix_len) != 0)
        return false;
    scan_place(scan, key, stored);
    return true;
}

bool scan_next(struct scan *scan)
{
    MDB_val key = raw_key(&scan->key), stored;
    bool found = cursor_move(scan->store, scan->table, &key, &stored,
                             key.mv_size ? MDB_SET_RANGE : MDB_FIRST);

    if (found && scan->started && scan_is_at(scan, key))
        found = cursor_move(scan->store, scan->table, &key, &stored, MDB_NEXT);
    return found && scan_take(scan, key, stored);
}

bool scan_floor(struct scan *scan)
{
    MDB_val key = raw_key(&scan->key), stored;
    bool found = cursor_move(scan->store, scan->table, &key, &stored, MDB_SET_RANGE);

    if (!found || !scan_is_at(scan, key))
        found = cursor_move(scan->store, scan->table, &key, &stored, found ? MDB_PREV : MDB_LAST);
    return found && scan_take(scan, key, stored);
}

void *scan_load(struct scan *scan, struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = scan->damaged ? NULL : codec_unpack(arena, type, scan->value);

    if (!message)
        note_damage(scan);
    return message;
}

static int open_environment(struct store *store)
{
    int status = ENOMEM, fd;

    /* A limit on address space allows only a smaller map. */
    for (size_t size = MAP_BYTES; status == ENOMEM && size >= LEAST_MAP_BYTES; size /= 4) {
        if (store->env)
            mdb_env_close(store->env);
        store_require(store, mdb_env_create(&store->env), "open");
        mdb_env_set_maxdbs(store->env, STORE_MOST_TABLES + 1);
        store->map_bytes = size;
        mdb_env_set_mapsize(store->env, size);
        status = mdb_env_open(store->env, store->path, MDB_NOSUBDIR | MDB_NOTLS, 0600);
    }
    if (status == 0 && mdb_env_get_fd(store->env, &fd) == 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    return status;
}

/* The table "format" has a plain record, kind -> version, that every release can read. */
static bool check_format(struct store *store, struct error *error)
{
    const struct store_schema *schema = store->schema;
    uint8_t own[4];
    MDB_val kind = {strlen(schema->kind), (void *)schema->kind}, found = {sizeof(own), own};
    MDB_txn *txn = store_transaction(store);
    MDB_stat info;

    put_big_endian(own, schema->format, sizeof(own));
    store_require(store, mdb_dbi_open(txn, "format", MDB_CREATE, &store->format_table), "open");

    MDB_dbi table = store->format_table;
    store_require(store, mdb_stat(txn, table, &info), "read");
    if (info.ms_entries == 0)
        store_require(store, mdb_put(txn, table, &kind, &found, 0), "write to");
    if (mdb_get(txn, table, &kind, &found) != 0 || found.mv_size != sizeof(own))
        return FAIL(error, "%s is not a %s's store; give another --state", store->path,
                    schema->kind);
    if (memcmp(found.mv_data, own, sizeof(own)) != 0)
        return FAIL(error, "%s has format %u and this gpool reads format %u; upgrade gpool",
                    store->path, (unsigned)get_big_endian(found.mv_data, sizeof(own)),
                    schema->format);
    return true;
}

struct store *store_salvage(const char *folder, const struct store_schema *schema, bool *is_whole,
                            struct error *error)
{
    if (path_on_network(folder)) {
        error_set(error,
                  "%s is on a network filesystem, where the store is not safe; give --state "
                  "a folder on a local disk",
                  folder);
        return NULL;
    }

    struct store *store = xcalloc(1, sizeof(*store));

    store->schema = schema;
    store->path = xasprintf("%s/store.mdb", folder);
    store->rest_us = store->checkpoint_us = NEVER_US;
    journal_init(&store->journal, folder);

    int status = open_environment(store);

    if (status != 0)
        error_set(error, "cannot open %s: %s%s%s", store->path, mdb_strerror(status),
                  status < 0 ? "; " : "", status < 0 ? schema->remedy : "");
    if (status != 0 || !check_format(store, error)) {
        store_close(store);
        return NULL;
    }
    for (int i = 0; i < schema->table_count; i++)
        store_require(store,
                      mdb_dbi_open(store->txn, schema->tables[i], MDB_CREATE, &store->tables[i]),
                      "open");
    *is_whole = store_redo_journal(store);
    if (*is_whole)
        store_checkpoint(store);
    store_require(store, folder_sync(folder) ? 0 : errno, "save");
    return store;
}

struct store *store_open(const char *folder, const struct store_schema *schema, struct error *error)
{
    bool is_whole;
    struct store *store = store_salvage(folder, schema, &is_whole, error);

    if (!store || is_whole)
        return store;
    error_set(error, "%s is missing or damaged; %s", store->journal.path, schema->remedy);
    store_close(store);
    return NULL;
}

void store_only_read(struct store *store)
{
    store_commit(store);
    store_require(store, mdb_txn_begin(store->env, NULL, MDB_RDONLY, &store->txn), "read");
}

void store_close(struct store *store)
{
    if (!store)
        return;
    if (store->txn)
        mdb_txn_abort(store->txn);
    mdb_env_close(store->env);
    journal_close(&store->journal);
    free(store->path);
    free(store);
}
