/* Opening and closing a store: the LMDB file, its format version, and recovery from the journal. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/os/files.h"
#include "store/internal.h"

/* The map takes address space, not disk: the file grows only as it is used. */
#define MAP_BYTES ((size_t)1 << 38)
#define LEAST_MAP_BYTES ((size_t)1 << 28)

static int open_environment(struct store *store)
{
    int status = ENOMEM, fd;

    /* Under a limit on address space (ulimit -v), only a smaller map succeeds. */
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

/*
 * The table "format" maps the store's kind to its version, in a form that every release can read.
 */
static MDB_val format_key(const struct store *store)
{
    return (MDB_val){strlen(store->schema->kind), (void *)store->schema->kind};
}

uint32_t store_format(const struct store *store)
{
    return store->format;
}

void store_set_format(struct store *store, uint32_t format)
{
    uint8_t bytes[sizeof(format)];
    MDB_val key = format_key(store), value = {sizeof(bytes), bytes};

    put_big_endian(bytes, format, sizeof(bytes));
    store_require(store, mdb_put(store_transaction(store), store->format_table, &key, &value, 0),
                  "write to");
    store->format = format;
    /* The journal cannot hold this change, so the next commit has to be a checkpoint. */
    store->journal.overflows = true;
}

static bool check_format(struct store *store, struct error *error)
{
    const struct store_schema *schema = store->schema;
    MDB_val key = format_key(store), found;
    MDB_txn *txn = store_transaction(store);
    MDB_stat info;

    store_require(store, mdb_dbi_open(txn, "format", MDB_CREATE, &store->format_table), "open");
    store_require(store, mdb_stat(txn, store->format_table, &info), "read");
    if (info.ms_entries == 0)
        store_set_format(store, schema->format);
    if (mdb_get(txn, store->format_table, &key, &found) != 0 ||
        found.mv_size != sizeof(store->format))
        return FAIL(error, "%s is not a %s's store; give another --state", store->path,
                    schema->kind);
    store->format = (uint32_t)get_big_endian(found.mv_data, found.mv_size);
    if (!store->format || store->format > schema->format)
        return FAIL(error, "%s has format %u and this gpool reads format %u; upgrade gpool",
                    store->path, store->format, schema->format);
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
    store->trim_us = store->checkpoint_us = NEVER_US;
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

void store_make_read_only(struct store *store)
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
