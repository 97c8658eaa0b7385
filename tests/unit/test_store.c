/* The store, its journal and the index of GPUs, on a real LMDB file. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/files.h"
#include "proto/model/gpu_model.h"
#include "proto/model/inventory.h"
#include "store/discovery.h"
#include "store/journal.h"
#include "tests/unit/random.h"

static char folder[] = "/tmp/gpool-unit-XXXXXX";

static void set_up(void)
{
    cr_assert(mkdtemp(folder));
}

static void tear_down(void)
{
    static const char *const files[] = {"store.mdb", "store.mdb-lock", "store.journal"};

    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        unlink(path_format("%s/%s", folder, files[i]).text);
    rmdir(folder);
}

TestSuite(store, .init = set_up, .fini = tear_down, .timeout = 120);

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
    discovery_update(store, "home", node, &nodes[node]);
    cr_assert(blob_equal(codec_pack(arena, discovery_inventory(store, arena, "home", node)),
                         codec_pack(arena, &nodes[node])));
}

Test(store, a_query_of_the_index_finds_what_a_scan_would)
{
    Inventory nodes[NODES] = {0};
    struct arena arena = {0};
    struct error error;
    uint64_t seed = 1;

    struct store *store = store_open(folder, &broker_schema, &error);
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
                expected[node][i] =
                    gpu_model_matches(model, nodes[node].gpus[i]->model) &&
                    gpu_advertised_mib(nodes[node].gpus[i]->model,
                                       gpu_nominal_mib(nodes[node].gpus[i]->mem_mib)) >= least_mib;
        cr_assert_arr_eq(found, expected, sizeof(found), "round %d", round);
    }
    store_close(store);
    arena_free(&arena);
}

static const struct store_schema journaled = {"test", 1, (const char *const[]){"only"}, 1, ""};
static const char filler[70000];

static struct store *open_journaled(void)
{
    struct error error;
    struct store *store = store_open(folder, &journaled, &error);

    cr_assert(store, "%s", error.text);
    store_start_journal(store);
    return store;
}

Test(store, a_journaled_store_reopens_with_all_that_was_committed_and_no_more)
{
    enum {
        KEYS = 20
    };
    size_t committed[KEYS] = {0}, current[KEYS] = {0}; /* a value's length plus one; 0 if absent */
    /* These sizes give commits of one block, of several, and of more than the journal takes. */
    static const uint32_t sizes[] = {40, 40, 9000, sizeof(filler)};
    uint64_t seed = 1;

    for (int life = 0; life < 20; life++) {
        struct store *store = open_journaled();
        uint32_t steps = random_below(&seed, 600), most_bytes = sizes[life % ARRAY_LEN(sizes)];
        blob value;

        for (size_t key = 0; key < KEYS; key++) {
            current[key] = store_get(store, 0, key_of_id(key), &value) ? value.len + 1 : 0;
            cr_assert_eq(current[key], committed[key], "life %d, key %zu", life, key);
        }
        while (steps--) {
            uint32_t key = random_below(&seed, KEYS);

            current[key] = random_below(&seed, 4) ? 1 + random_below(&seed, most_bytes) : 0;
            if (current[key])
                store_put(store, 0, key_of_id(key), blob_of(filler, current[key] - 1));
            else
                store_delete(store, 0, key_of_id(key));
            if (random_below(&seed, 2)) {
                store_commit(store);
                memcpy(committed, current, sizeof(current));
            }
        }
        store_close(store);
    }
}

/*
 * Makes three commits of three blocks each, and corrupts the blocks whose bits are set. Returns how
 * many commits are found on reopening, or -1 if the store reports damage.
 */
static int commits_left_after_corrupting(unsigned blocks)
{
    struct store *store = open_journaled();
    struct error error;
    int count = 0;

    store_delete_prefix(store, 0, (struct key){0});
    store_checkpoint(store);
    for (uint64_t key = 0; key < 3; key++) {
        store_put(store, 0, key_of_id(key), blob_of(filler, 10000));
        store_commit(store);
    }
    store_close(store);

    int fd = open(path_format("%s/store.journal", folder).text, O_WRONLY);

    for (off_t block = 0; block < 9; block++)
        if (blocks >> block & 1)
            cr_assert_eq(pwrite(fd, "?", 1, 4096 * block + 25), 1);
    close(fd);
    store = store_open(folder, &journaled, &error);
    cr_assert(store || strstr(error.text, "store.journal is missing or damaged"));
    while (store && store_has(store, 0, key_of_id((uint64_t)count)))
        count++;
    store_close(store);
    return store ? count : -1;
}

Test(store, a_torn_last_commit_is_dropped_whichever_of_its_blocks_were_written)
{
    cr_assert_eq(commits_left_after_corrupting(0), 3);
    for (unsigned torn = 1; torn < 8; torn++)
        cr_assert_eq(commits_left_after_corrupting(torn << 6), 2, "blocks %u", torn);
}

Test(store, damage_before_the_last_commit_is_reported_until_a_salvage_is_committed)
{
    for (int block = 0; block < 6; block++) {
        struct error error;
        bool is_whole = true;

        cr_assert_eq(commits_left_after_corrupting(1U << block), -1, "block %d", block);
        store_close(store_salvage(folder, &journaled, &is_whole, &error));
        cr_assert_null(store_open(folder, &journaled, &error));

        struct store *store = store_salvage(folder, &journaled, &is_whole, &error);

        cr_assert_not(is_whole);
        cr_assert_eq(store_has(store, 0, key_of_id(0)), block >= 3);
        cr_assert_not(store_has(store, 0, key_of_id(1)));
        store_commit(store);
        store_close(store);
    }
}

Test(store, a_store_needs_its_journal_only_until_that_is_stopped)
{
    struct path journal = path_format("%s/store.journal", folder);
    struct store *store = open_journaled();
    struct error error;

    store_put(store, 0, key_of_id(1), blob_of_text("value"));
    store_commit(store);
    store_stop_journal(store);
    store_close(store);
    cr_assert_eq(unlink(journal.text), 0);
    store = open_journaled();
    cr_assert(store_has(store, 0, key_of_id(1)));
    store_close(store);
    cr_assert_eq(unlink(journal.text), 0);
    cr_assert_null(store_open(folder, &journaled, &error));
}

Test(store, a_journal_of_zeros_is_damage)
{
    struct path journal = path_format("%s/store.journal", folder);
    struct error error;
    struct stat file;

    store_close(open_journaled());
    store_close(open_journaled());
    cr_assert(stat(journal.text, &file) == 0 && truncate(journal.text, 0) == 0 &&
              truncate(journal.text, file.st_size) == 0);
    cr_assert_null(store_open(folder, &journaled, &error));
}

Test(store, a_read_after_the_commit_does_not_keep_other_processes_out, .timeout = 60)
{
    struct store *store = open_journaled();
    int status;

    cr_assert_not(store_has(store, 0, key_of_id(1)));
    store_maintain(store);

    pid_t other = fork();

    if (other == 0)
        _exit(!store_open(folder, &journaled, &(struct error){""}));
    cr_assert(waitpid(other, &status, 0) == other && status == 0);
    store_close(store);
}

static void count_change(void *count, int table, blob key, const blob *value)
{
    (void)table;
    (void)key;
    (void)value;
    ++*(int *)count;
}

Test(store, a_change_that_runs_past_its_block_is_damage)
{
    blob value = blob_of_text("value");

    /*
     * Cut the change short in its header, its key and its value, each time with a valid checksum.
     */
    for (size_t kept = 2; kept <= 10; kept += 4) {
        struct journal journal;
        struct error error;
        int count = 0;

        journal_init(&journal, folder);
        cr_assert(journal_prepare(&journal, &error));
        journal_restart(&journal, kept);
        journal_note(&journal, 0, blob_of_text("key"), &value);
        buffer_truncate(&journal.changes, kept);
        cr_assert(journal_commit(&journal));
        journal_restart(&journal, kept);
        cr_assert_not(journal_redo(&journal, kept, count_change, &count));
        cr_assert_eq(count, 0);
        journal_close(&journal);
    }
}
