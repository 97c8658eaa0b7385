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
