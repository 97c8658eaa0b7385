/* The index in a real LMDB, against a scan of what each node last reported. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "base/files.h"
#include "base/gpu_model.h"
#include "proto/inventory.h"
#include "store/discovery.h"
#include "tests/unit/random.h"

TestSuite(discovery, .timeout = 60);

enum {
    NODES = 6,
    MOST_GPUS = 8
};

static const char *const models[] = {"a100", "NVIDIA A100-SXM4", "a10", "L40",
                                     "l40s", "rtx4090",          ""};

static void count_gpu(void *context, uint32_t node_id, Gpu *gpu)
{
    ((int(*)[MOST_GPUS])context)[node_id][gpu->index]++;
}

static void report(struct store *store, struct arena *arena, uint64_t *seed, Inventory *nodes)
{
    uint32_t node = random_below(seed, NODES);
    const char *gpus = "a10:0";
    struct error error;

    for (int part = 0; part < 2; part++) {
        const char *model = models[random_below(seed, ARRAY_LEN(models) - 1)];
        uint32_t count = random_below(seed, MOST_GPUS / 2 + 1);

        gpus =
            arena_printf(arena, "%s,%s:%u:%u", gpus, model, count, 20000 * random_below(seed, 5));
    }
    cr_assert(
        inventory_declare(arena, &(struct declaration){gpus, "4", "1G"}, &nodes[node], &error));
    discovery_file(store, "home", node, &nodes[node]);
    cr_assert(blob_equal(codec_pack(arena, discovery_inventory(store, arena, "home", node)),
                         codec_pack(arena, &nodes[node])));
}

Test(discovery, a_query_finds_what_a_scan_would)
{
    char folder[] = "/tmp/gpool-unit-XXXXXX";
    Inventory nodes[NODES] = {0};
    struct arena arena = {0};
    struct error error;
    uint64_t seed = 1;

    cr_assert(mkdtemp(folder));

    struct store *store = store_open(folder, &broker_schema, &error);

    unlink(path_format("%s/store.mdb", folder).text);
    unlink(path_format("%s/store.mdb-lock", folder).text);
    rmdir(folder);
    cr_assert(store, "%s", error.text);
    for (int round = 0; round < 500; round++) {
        const char *model = models[random_below(&seed, ARRAY_LEN(models))];
        uint64_t least_mib = (uint64_t)20480 * random_below(&seed, 5);
        int found[NODES][MOST_GPUS] = {0}, expected[NODES][MOST_GPUS] = {0};

        report(store, &arena, &seed, nodes);
        if (round % 50 == 0)
            store_commit(store);
        discovery_find_gpus(store, &arena, model, least_mib, count_gpu, found);
        for (size_t node = 0; node < NODES; node++)
            for (size_t i = 0; i < nodes[node].n_gpus; i++)
                expected[node][i] = gpu_model_matches(model, nodes[node].gpus[i]->model) &&
                                    gpu_nominal_mib(nodes[node].gpus[i]->mem_mib) >= least_mib;
        cr_assert_arr_eq(found, expected, sizeof(found), "round %d", round);
    }
    store_close(store);
    arena_free(&arena);
}
