#include "store/discovery.h"

#include "proto/model/gpu_model.h"

#define KIND_GPU "gpu"
enum {
    NODE_AND_INDEX_BYTES = 16
};

static struct key type_prefix(const char *model_words, uint64_t nominal_mib)
{
    struct key key = key_of_text(KIND_GPU);

    key_add_text(&key, model_words);
    key_add_id(&key, nominal_mib);
    return key;
}

static struct key type_key(uint32_t node_id, const Gpu *gpu)
{
    struct key key = type_prefix(gpu_model_of(gpu->model).words, gpu_nominal_mib(gpu->mem_mib));

    key_add_id(&key, node_id);
    key_add_id(&key, gpu->index);
    return key;
}

static struct key node_prefix(const char *site, uint32_t node_id)
{
    struct key key = key_of_text(site);

    key_add_id(&key, node_id);
    return key;
}

static struct key node_key(const char *site, uint32_t node_id, const Gpu *gpu)
{
    struct key key = node_prefix(site, node_id);

    key_add_id(&key, gpu->index);
    return key;
}

Inventory *discovery_inventory(struct store *store, struct arena *arena, const char *site,
                               uint32_t node_id)
{
    Inventory *inventory =
        store_load(store, TABLE_NODES, key_of_id(node_id), arena, &inventory__descriptor);
    struct scan scan = scan_prefix(store, TABLE_GPUS_BY_NODE, node_prefix(site, node_id));
    VEC(Gpu *) gpus = {0};

    if (!inventory)
        return NULL;
    while (scan_next(&scan))
        VEC_PUSH(gpus, scan_load(&scan, arena, &gpu__descriptor));
    inventory->gpus = arena_copy(arena, gpus.items, gpus.len * sizeof(Gpu *));
    inventory->n_gpus = gpus.len;
    VEC_FREE(gpus);
    return inventory;
}

static bool lists_same_gpu(const Inventory *inventory, const Gpu *gpu, struct arena *arena)
{
    for (size_t i = 0; inventory && i < inventory->n_gpus; i++)
        if (inventory->gpus[i]->index == gpu->index)
            return blob_equal(codec_pack(arena, inventory->gpus[i]), codec_pack(arena, gpu));
    return false;
}

void discovery_update(struct store *store, const char *site, uint32_t node_id,
                      const Inventory *inventory)
{
    struct arena arena = {0};
    const Inventory *before = discovery_inventory(store, &arena, site, node_id);
    Inventory bare = *inventory;
    blob stored;

    for (size_t i = 0; before && i < before->n_gpus; i++) {
        if (lists_same_gpu(inventory, before->gpus[i], &arena))
            continue;
        store_delete(store, TABLE_GPUS_BY_TYPE, type_key(node_id, before->gpus[i]));
        store_delete(store, TABLE_GPUS_BY_NODE, node_key(site, node_id, before->gpus[i]));
    }
    for (size_t i = 0; i < inventory->n_gpus; i++) {
        const Gpu *gpu = inventory->gpus[i];

        if (lists_same_gpu(before, gpu, &arena))
            continue;
        store_save(store, TABLE_GPUS_BY_TYPE, type_key(node_id, gpu), gpu);
        store_save(store, TABLE_GPUS_BY_NODE, node_key(site, node_id, gpu), gpu);
    }
    bare.n_gpus = 0;
    if (!store_get(store, TABLE_NODES, key_of_id(node_id), &stored) ||
        !blob_equal(stored, codec_pack(&arena, &bare)))
        store_save(store, TABLE_NODES, key_of_id(node_id), &bare);
    arena_free(&arena);
}

void discovery_find_types(struct store *store, const char *model, uint64_t min_mem_mib,
                          gpu_type_visitor *visit, void *context)
{
    struct scan scan = scan_prefix(store, TABLE_GPUS_BY_TYPE, key_of_text(KIND_GPU));

    while (scan_next(&scan)) {
        struct key type = scan.key;
        const char *words = (const char *)type.bytes + sizeof(KIND_GPU);

        type.len -= NODE_AND_INDEX_BYTES;

        uint64_t nominal_mib = key_last_id(&type);

        if (gpu_advertised_mib(words, nominal_mib) >= min_mem_mib &&
            gpu_model_matches(model, words))
            visit(context, words, nominal_mib);
        /* Jump past the rest of this type. */
        scan.key = type_prefix(words, nominal_mib + 1);
    }
}

struct gpu_search {
    struct store *store;
    struct arena *arena;
    gpu_visitor *visit;
    void *context;
};

static void visit_gpus_of_type(void *context, const char *model_words, uint64_t nominal_mib)
{
    const struct gpu_search *search = context;
    struct scan scan =
        scan_prefix(search->store, TABLE_GPUS_BY_TYPE, type_prefix(model_words, nominal_mib));

    while (scan_next(&scan))
        search->visit(search->context,
                      (uint32_t)get_big_endian(scan.key.bytes + scan.prefix_len, sizeof(uint64_t)),
                      scan_load(&scan, search->arena, &gpu__descriptor));
}

void discovery_find_gpus(struct store *store, struct arena *arena, const char *model,
                         uint64_t min_mem_mib, gpu_visitor *visit, void *context)
{
    struct gpu_search search = {store, arena, visit, context};

    discovery_find_types(store, model, min_mem_mib, visit_gpus_of_type, &search);
}
