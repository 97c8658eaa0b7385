#include "tools/view/view.h"

#include <string.h>
#include <uthash.h>

#include "base/clock.h"
#include "tools/client/node_order.h"
#include "tools/print/access.h"

const char *const view_gpu_state_names[GPU_STATE_COUNT] = {
    "free", "busy", "idle", "foreign", "faulty", "closed", "reserved", "unavailable"};

struct view *view_new(void)
{
    struct view *view = xcalloc(1, sizeof(*view));

    return view_retain(view);
}

struct view *view_retain(struct view *view)
{
    atomic_fetch_add(&view->references, 1);
    return view;
}

void view_release(struct view *view)
{
    if (!view || atomic_fetch_sub(&view->references, 1) > 1)
        return;
    VEC_FREE(view->nodes);
    VEC_FREE(view->users);
    VEC_FREE(view->events);
    VEC_FREE(view->jobs);
    arena_free(&view->arena);
    free(view);
}

enum gpu_state view_gpu_state(const GpuInfo *gpu)
{
    static const enum gpu_state of_access[] = {[ACCESS_FREE] = GPU_FREE,
                                               [ACCESS_CLOSED] = GPU_CLOSED,
                                               [ACCESS_RESERVED] = GPU_RESERVED,
                                               [ACCESS_UNAVAILABLE] = GPU_UNAVAILABLE};
    const GpuCondition *condition = gpu->condition;

    if (gpu->gpu->faulty)
        return GPU_FAULTY;
    if (gpu->job_id)
        return condition && condition->percent == 0 ? GPU_IDLE : GPU_BUSY;
    if (condition && condition->n_foreign)
        return GPU_FOREIGN;
    return of_access[access_state_of(gpu->access)];
}

void view_set_nodes(struct view *view, NodeList *nodes, GpuList *list)
{
    GpuInfo **gpus = ARENA_ARRAY(&view->arena, GpuInfo *, list->n_gpus + 1), **end = gpus;

    for (size_t i = 0; i < list->n_gpus; i++)
        if (list->gpus[i]->gpu)
            *end++ = list->gpus[i];
    qsort(gpus, (size_t)(end - gpus), sizeof(GpuInfo *), gpus_by_place);
    if (nodes->n_nodes)
        qsort(nodes->nodes, nodes->n_nodes, sizeof(NodeInfo *), nodes_by_place);
    for (size_t i = 0; i < nodes->n_nodes; i++) {
        const NodeInfo *info = nodes->nodes[i];

        /* Skips the GPUs of a node that joined between the reading of the two lists. */
        while (gpus < end && places_order((*gpus)->site, (*gpus)->node, info->site, info->name) < 0)
            gpus++;

        struct view_node node = {info, gpus};

        for (; gpus < end && strcmp((*gpus)->node, info->name) == 0; gpus++, node.gpu_count++)
            view->gpus_by_state[view_gpu_state(*gpus)]++;
        view->gpu_count += node.gpu_count;
        if (info->inventory)
            VEC_PUSH(view->nodes, node);
    }
}

static int jobs_in_queue_order(const void *a, const void *b)
{
    return job_places_order(*(const struct view_job *const *)a, *(const struct view_job *const *)b);
}

void view_order_jobs(struct view *view)
{
    view->queue = ARENA_ARRAY(&view->arena, const struct view_job *, view->jobs.len + 1);
    view->running = 0;
    for (size_t i = 0; i < view->jobs.len; i++) {
        view->queue[i] = &view->jobs.items[i];
        view->running += view->queue[i]->place.section == SECTION_RUNNING;
    }
    view->waiting = view->jobs.len - view->running;
    qsort(view->queue, view->jobs.len, sizeof(struct view_job *), jobs_in_queue_order);
}

struct named_user {
    struct view_user user;
    UT_hash_handle hh;
};

static struct view_user *user_named(struct named_user **table, struct arena *arena,
                                    const char *name)
{
    struct named_user *found;

    HASH_FIND_STR(*table, name, found);
    if (!found) {
        found = arena_alloc(arena, sizeof(*found));
        found->user.name = name;
        HASH_ADD_KEYPTR(hh, *table, name, strlen(name), found);
    }
    return &found->user;
}

static int users_by_name(const void *a, const void *b)
{
    return strverscmp(((const struct view_user *)a)->name, ((const struct view_user *)b)->name);
}

void view_set_users(struct view *view, const UserList *users, const LedgerPage *ledger)
{
    struct named_user *table = NULL, *accounts = NULL;
    struct arena scratch = {0};

    for (size_t i = 0; i < ledger->n_balances; i++)
        if (strcmp(ledger->balances[i]->site, ledger->site) == 0)
            user_named(&accounts, &scratch, ledger->balances[i]->account)->balance =
                ledger->balances[i];
    for (size_t i = 0; i < users->n_users; i++) {
        struct view_user *user = user_named(&table, &scratch, users->users[i]->name);

        user->info = users->users[i];
        user->balance = user_named(&accounts, &scratch, user->info->account)->balance;
    }
    VEC_EACH (job, view->jobs) {
        struct view_user *user = user_named(&table, &scratch, job->user);

        user->running += job->place.section == SECTION_RUNNING;
        user->waiting += job->place.section != SECTION_RUNNING;
        user->gpus += job->place.section == SECTION_RUNNING ? job->gpus : 0;
    }
    for (const struct named_user *each = table; each; each = each->hh.next)
        VEC_PUSH(view->users, each->user);
    if (view->users.len)
        qsort(view->users.items, view->users.len, sizeof(struct view_user), users_by_name);
    HASH_CLEAR(hh, table);
    HASH_CLEAR(hh, accounts);
    arena_free(&scratch);
}

static int job_by_id(const void *id, const void *job)
{
    return compare_u64(id, &((const struct view_job *)job)->place.id);
}

const struct view_job *view_job(const struct view *view, uint64_t id)
{
    return view->jobs.len
               ? bsearch(&id, view->jobs.items, view->jobs.len, sizeof(struct view_job), job_by_id)
               : NULL;
}

int64_t view_now_us(const struct view *view)
{
    return clock_wall_us() + view->clock_offset_us;
}

int64_t view_job_ran_us(const struct view *view, const struct view_job *job)
{
    int64_t since_us = job->may_be_paused ? 0 : MAX(view_now_us(view) - job->read_us, 0);

    return MIN(job->ran_us + since_us,
               job->time_limit_s ? job->time_limit_s * SECOND_US : NEVER_US);
}
