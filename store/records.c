/* The parts of store.h that need no LMDB: protobuf messages as records, and starting a scan. */
#include "store/store.h"

void store_save(struct store *store, int table, struct key key, const void *message)
{
    struct arena arena = {0};

    store_put(store, table, key, codec_pack(&arena, message));
    arena_free(&arena);
}

void *store_load(struct store *store, int table, struct key key, struct arena *arena,
                 const ProtobufCMessageDescriptor *type)
{
    struct scan at = scan_from(store, table, key);

    return store_get(store, table, key, &at.value) ? scan_load(&at, arena, type) : NULL;
}

bool store_has(struct store *store, int table, struct key key)
{
    blob value;

    return store_get(store, table, key, &value);
}

void store_delete_prefix(struct store *store, int table, struct key prefix)
{
    struct scan scan = scan_prefix(store, table, prefix);

    scan.tolerant = true;
    while (scan_next(&scan))
        store_delete(store, table, scan.key);
}

struct scan scan_from(struct store *store, int table, struct key first)
{
    return (struct scan){.store = store, .table = table, .key = first};
}

struct scan scan_prefix(struct store *store, int table, struct key prefix)
{
    return (struct scan){.store = store, .table = table, .key = prefix, .prefix_len = prefix.len};
}
