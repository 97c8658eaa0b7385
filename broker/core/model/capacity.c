/* What is free in a bank, as runs come and go. cluster.c makes the banks. */
#include "broker/core/model/cluster.h"

#include <assert.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "broker/core/fit/headroom.h"

struct amount amount_plus(struct amount a, struct amount b)
{
    return (struct amount){a.gpus + b.gpus, a.cpus + b.cpus, a.mem_mib + b.mem_mib};
}

struct amount amount_minus(struct amount a, struct amount b)
{
    return (struct amount){a.gpus - b.gpus, a.cpus - b.cpus, a.mem_mib - b.mem_mib};
}

struct amount amount_least(struct amount a, struct amount b)
{
    return (struct amount){MIN(a.gpus, b.gpus), MIN(a.cpus, b.cpus), MIN(a.mem_mib, b.mem_mib)};
}

struct amount amount_most(struct amount a, struct amount b)
{
    return (struct amount){MAX(a.gpus, b.gpus), MAX(a.cpus, b.cpus), MAX(a.mem_mib, b.mem_mib)};
}

bool amount_covers(struct amount have, struct amount need)
{
    return have.gpus >= need.gpus && have.cpus >= need.cpus && have.mem_mib >= need.mem_mib;
}

static int banks_by_free(const struct tree_node *a, const struct tree_node *b)
{
    const struct bank *x = CONTAINER_OF(a, struct bank, in_open);
    const struct bank *y = CONTAINER_OF(b, struct bank, in_open);

    if (x->free_gpus != y->free_gpus)
        return COMPARE(x->free_gpus, y->free_gpus);
    if (x->free_cpus != y->free_cpus)
        return COMPARE(x->free_cpus, y->free_cpus);
    return COMPARE(x->node->id, y->node->id);
}

static int banks_by_due(const struct tree_node *a, const struct tree_node *b)
{
    const struct bank *x = CONTAINER_OF(a, struct bank, in_due);
    const struct bank *y = CONTAINER_OF(b, struct bank, in_due);

    return x->due_us != y->due_us ? COMPARE(x->due_us, y->due_us)
                                  : banks_by_free(&y->in_open, &x->in_open);
}

static int banks_by_spare(const struct tree_node *a, const struct tree_node *b)
{
    const struct bank *x = CONTAINER_OF(a, struct bank, in_roomy);
    const struct bank *y = CONTAINER_OF(b, struct bank, in_roomy);

    return x->spare_cpus != y->spare_cpus ? COMPARE(x->spare_cpus, y->spare_cpus)
                                          : COMPARE(x->node->id, y->node->id);
}

struct bank *pool_seek_roomy(const struct pool *pool, int64_t spare_cpus)
{
    struct node lowest = {0};
    struct bank probe = {.node = &lowest, .spare_cpus = spare_cpus};

    return TREE_ITEM(tree_seek(&pool->roomy, &probe.in_roomy, banks_by_spare), struct bank,
                     in_roomy);
}

struct bank *pool_seek(const struct pool *pool, int64_t free_gpus, int64_t free_cpus)
{
    struct node lowest = {0};
    struct bank probe = {.node = &lowest, .free_gpus = free_gpus, .free_cpus = free_cpus};

    return TREE_ITEM(tree_seek(&pool->open, &probe.in_open, banks_by_free), struct bank, in_open);
}

const struct partition *pool_first_partition(const struct pool *pool, const struct rules *rules)
{
    static const struct partition none = {"", "", ""};

    return pool->partitions ? &rules->partitions.items[__builtin_ctzll(pool->partitions)] : &none;
}

void bank_unfile(struct bank *bank)
{
    tree_remove(&bank->pool->open, &bank->in_open);
    tree_remove(&bank->pool->due, &bank->in_due);
    tree_remove(&bank->pool->roomy, &bank->in_roomy);
}

void node_refile(struct node *node)
{
    int64_t due_us = NEVER_US;
    const struct run *run;

    DL_FOREACH (node->runs, run)
        due_us = MIN(due_us, run->expected_end_us);
    for (struct bank *bank = node->banks; bank < node->banks + node->bank_count; bank++) {
        bank_unfile(bank);
        bank->free_cpus = node->free_cpus;
        bank->due_us = due_us;
        if (node->open) {
            tree_insert(&bank->pool->open, &bank->in_open, banks_by_free);
            tree_insert(&bank->pool->due, &bank->in_due, banks_by_due);
        }
        if (node->open && bank->pool->keeps_roomy) {
            bank->spare_cpus = node->free_cpus - headroom_least_cpus(node);
            tree_insert(&bank->pool->roomy, &bank->in_roomy, banks_by_spare);
        }
    }
}

void pool_keep_roomy(struct pool *pool)
{
    if (pool->keeps_roomy || pool->kind != POOL_GPU_HOSTS)
        return;
    pool->keeps_roomy = true;
    TREE_EACH (bank, &pool->banks, struct bank, in_pool)
        node_refile(bank->node);
}

struct amount bank_total(const struct bank *bank)
{
    const Inventory *inventory = bank->node->inventory;

    return (struct amount){bank->gpus, inventory->cpus, (int64_t)inventory->mem_mib};
}

struct amount bank_usable(const struct bank *bank)
{
    return amount_minus(bank_total(bank), (struct amount){bank->foreign_gpus});
}

struct amount bank_free(const struct bank *bank)
{
    return (struct amount){bank->free_gpus, bank->node->free_cpus, bank->node->free_mem_mib};
}

void bank_take(struct bank *bank, struct amount amount)
{
    bank->free_gpus -= amount.gpus;
    bank->node->free_cpus -= amount.cpus;
    bank->node->free_mem_mib -= amount.mem_mib;
    node_refile(bank->node);
}

struct amount run_holds_in(const struct run *run, const struct bank *bank)
{
    return (struct amount){run->bank == bank ? run->held.gpus : 0, run->held.cpus,
                           run->held.mem_mib};
}

int64_t run_end_us(const struct run *run, int64_t now_us)
{
    return MAX(run->expected_end_us > now_us ? run->expected_end_us : run->limit_us, now_us + 1);
}

bool run_is_over(const struct run *run, int64_t now_us, int64_t time_us)
{
    return run_end_us(run, now_us) <= time_us;
}

struct device *node_device(const struct node *node, const char *uuid)
{
    for (size_t i = 0; i < node->inventory->n_gpus; i++)
        if (strcmp(node->devices[i].gpu->uuid, uuid) == 0)
            return &node->devices[i];
    return NULL;
}

int64_t node_free_gpus(const struct node *node)
{
    int64_t count = 0;

    for (size_t i = 0; i < node->bank_count; i++)
        count += node->banks[i].free_gpus;
    return count;
}

void node_attach(struct node *node, struct run *run)
{
    run->node = node;
    run->bank = &node->banks[0];
    run->held = (struct amount){0, run->record->cpus, (int64_t)run->record->mem_mib};
    for (size_t i = 0; i < run->record->n_gpu_uuids; i++) {
        struct device *device = node_device(node, run->record->gpu_uuids[i]);

        if (!device || !device->bank)
            continue;
        assert(!device->run);
        device->run = run;
        device->bank->free_gpus -= !device->foreign;
        run->bank = device->bank;
        run->held.gpus += !device->foreign;
    }
    DL_APPEND(node->runs, run);
    bank_take(run->bank, (struct amount){0, run->held.cpus, run->held.mem_mib});
}

void node_detach(struct run *run)
{
    struct node *node = run->node;

    for (size_t i = 0; i < node->inventory->n_gpus; i++) {
        if (node->devices[i].run == run) {
            node->devices[i].run = NULL;
            node->devices[i].bank->free_gpus += !node->devices[i].foreign;
        }
    }
    DL_DELETE(node->runs, run);
    bank_take(run->bank, (struct amount){0, -run->held.cpus, -run->held.mem_mib});
}

struct bank *node_bank(const struct node *node, const struct pool *pool)
{
    for (size_t i = 0; i < node->bank_count; i++)
        if (node->banks[i].pool == pool)
            return &node->banks[i];
    return NULL;
}
