#include "tests/standin/memory_store.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"

struct row {
    size_t key_len, value_len;
    uint8_t bytes[];
};

typedef VEC(struct row *) rows;

struct undo {
    int table;
    struct row *before, *after; /* either may be NULL */
};

struct store {
    char *folder;
    int table_count;
    uint32_t format;
    rows tables[STORE_MOST_TABLES];
    VEC(struct undo) undos;
};

struct snapshot {
    struct scan at;
};

struct disk_faults disk_faults;
static VEC(struct store *) disks;

static int row_order(const struct row *row, const uint8_t *key, size_t len)
{
    int order = memcmp(row->bytes, key, MIN(row->key_len, len));

    return order ? order : COMPARE(row->key_len, len);
}

/* Sets *place to the first row at or after the key, and returns whether that row has the key. */
static bool seek(const rows *table, const uint8_t *key, size_t len, size_t *place)
{
    size_t low = 0, high = table->len;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (row_order(table->items[middle], key, len) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < table->len && row_order(table->items[low], key, len) == 0;
}

/* Stores `row` under the key, or deletes the key if `row` is NULL. Returns the old row, if any. */
static struct row *replace(rows *table, const uint8_t *key, size_t len, struct row *row)
{
    size_t at;
    struct row *before = seek(table, key, len, &at) ? table->items[at] : NULL;

    if (before)
        memmove(table->items + at, table->items + at + 1,
                (--table->len - at) * sizeof(struct row *));
    if (row) {
        VEC_PUSH(*table, row);
        memmove(table->items + at + 1, table->items + at,
                (table->len - 1 - at) * sizeof(struct row *));
        table->items[at] = row;
    }
    return before;
}

struct store *store_open(const char *folder, const struct store_schema *schema, struct error *error)
{
    (void)error;
    VEC_EACH (disk, disks)
        if (strcmp((*disk)->folder, folder) == 0)
            return *disk;

    struct store *store = xcalloc(1, sizeof(*store));

    *store = (struct store){xstrdup(folder), schema->table_count, schema->format};
    VEC_PUSH(disks, store);
    return store;
}

struct store *store_salvage(const char *folder, const struct store_schema *schema, bool *is_whole,
                            struct error *error)
{
    *is_whole = true;
    return store_open(folder, schema, error);
}

uint32_t store_format(const struct store *store)
{
    return store->format;
}

void store_set_format(struct store *store, uint32_t format)
{
    store->format = format;
}

void store_close(struct store *store)
{
    while (store->undos.len) {
        struct undo undo = store->undos.items[--store->undos.len];
        const struct row *either = undo.before ? undo.before : undo.after;

        free(replace(&store->tables[undo.table], either->bytes, either->key_len, undo.before));
    }
}

void disks_erase(const char *folder)
{
    for (size_t i = disks.len; i-- > 0;) {
        struct store *store = disks.items[i];

        if (folder && strcmp(store->folder, folder) != 0)
            continue;
        store_close(store);
        for (int table = 0; table < store->table_count; table++) {
            VEC_EACH (row, store->tables[table])
                free(*row);
            VEC_FREE(store->tables[table]);
        }
        VEC_FREE(store->undos);
        free(store->folder);
        free(store);
        VEC_DROP(disks, i);
    }
}

void store_commit(struct store *store)
{
    if (!store->undos.len || (disk_faults.lives_to_commit && !disk_faults.lives_to_commit()))
        return;
    VEC_EACH (undo, store->undos)
        free(undo->before);
    store->undos.len = 0;
}

void store_checkpoint(struct store *store)
{
    store_commit(store);
}

void store_start_journal(struct store *store)
{
    store_commit(store);
}

int64_t store_maintain(struct store *store)
{
    (void)store;
    return NEVER_US;
}

uint64_t store_disk_free_bytes(const struct store *store)
{
    (void)store;
    return disk_faults.is_full && disk_faults.is_full() ? 0 : UINT64_MAX;
}

bool store_make_room(struct store *store, uint64_t bytes)
{
    return store_disk_free_bytes(store) >= bytes;
}

static void change(struct store *store, int table, const struct key *key, struct row *row)
{
    struct row *before = replace(&store->tables[table], key->bytes, key->len, row);

    if (before || row)
        VEC_PUSH(store->undos, (struct undo){table, before, row});
}

void store_put(struct store *store, int table, struct key key, blob value)
{
    struct row *row = xcalloc(1, sizeof(*row) + key.len + value.len);

    *row = (struct row){key.len, value.len};
    memcpy(row->bytes, key.bytes, key.len);
    if (value.len)
        memcpy(row->bytes + key.len, value.data, value.len);
    change(store, table, &key, row);
}

void store_delete(struct store *store, int table, struct key key)
{
    change(store, table, &key, NULL);
}

static blob value_of(const struct row *row)
{
    return blob_of(row->bytes + row->key_len, row->value_len);
}

bool store_get(struct store *store, int table, struct key key, blob *value)
{
    size_t at;
    bool found = seek(&store->tables[table], key.bytes, key.len, &at);

    if (found)
        *value = value_of(store->tables[table].items[at]);
    return found;
}

static bool scan_take(struct scan *scan, size_t at)
{
    const rows *table = &scan->store->tables[scan->table];
    const struct row *row = at < table->len ? table->items[at] : NULL;

    if (!row || row->key_len < scan->prefix_len ||
        memcmp(row->bytes, scan->key.bytes, scan->prefix_len) != 0)
        return false;
    scan->key = key_of_bytes(blob_of(row->bytes, row->key_len));
    scan->value = value_of(row);
    return scan->started = true;
}

bool scan_next(struct scan *scan)
{
    size_t at;
    bool found = seek(&scan->store->tables[scan->table], scan->key.bytes, scan->key.len, &at);

    return scan_take(scan, at + (found && scan->started));
}

bool scan_floor(struct scan *scan)
{
    size_t at;
    bool found = seek(&scan->store->tables[scan->table], scan->key.bytes, scan->key.len, &at);

    return scan_take(scan, at - !found);
}

struct error scan_damage(const struct scan *scan)
{
    die("a record of table %d is damaged", scan->table);
}

void *scan_load(struct scan *scan, struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = codec_unpack(arena, type, scan->value);

    if (!message)
        scan_damage(scan);
    return message;
}

/* No copy is needed: the simulation takes a backup between two steps, while nothing changes. */
struct snapshot *snapshot_take(struct store *store)
{
    struct snapshot *snapshot = xcalloc(1, sizeof(*snapshot));

    snapshot->at = scan_from(store, 0, (struct key){0});
    return snapshot;
}

const struct scan *snapshot_next(struct snapshot *snapshot)
{
    struct scan *at = &snapshot->at;

    while (at->table < at->store->table_count && !scan_next(at))
        *at = scan_from(at->store, at->table + 1, (struct key){0});
    return at->table < at->store->table_count ? at : NULL;
}

void snapshot_drop(struct snapshot *snapshot)
{
    free(snapshot);
}
