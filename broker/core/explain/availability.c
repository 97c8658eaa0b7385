#include "broker/core/explain/availability.h"

#include "base/clock.h"
#include "base/parse/dates.h"
#include "broker/core/explain/obstacles.h"
#include "broker/core/fit/admission.h"
#include "broker/core/fit/job_query.h"
#include "broker/core/fit/limits.h"
#include "broker/core/queue/queue.h"
#include "broker/core/schedule/schedule.h"

/* After this time, jobs try the node again, since someone may have made the account. */
#define NO_ACCOUNT_US (30 * SECOND_US)

struct availability_check {
    struct core *core;
    struct fit_query with_gpu, without_gpu;
    struct arena *arena;
    void (*look)(void *context, struct availability_check *check);
    void *context;
};

static void deny(Access *access, Availability availability, const char *reason)
{
    access->availability = availability;
    access->reason = (char *)reason;
}

/* Returns the limit or rule of the candidate's site that would stop the job there, or NULL. */
static const char *limit_reason(const struct availability_check *check,
                                const struct fit_query *query, const struct candidate *candidate)
{
    struct site_qos where = candidate_site_qos(candidate);
    const struct user *user = query->user;
    const struct qos *qos = where.qos;
    enum limit limit = fit_query_limit_on(query, candidate);
    struct arena *arena = check->arena;
    struct error rule;

    if (limit == LIMIT_REFUSED && !limits_allow_job(where.site, user, query->request, &rule))
        return arena_strdup(arena, rule.text);
    if (limit == LIMIT_OVERTAKING)
        return arena_printf(
            arena, "%s has a waiting job that needs the rest of the GPUs that QoS %s allows",
            fit_query_spells(query, user->name).text, qos->name);
    if (limit == LIMIT_RUNNING_JOBS || limit == LIMIT_GPUS)
        return arena_printf(arena, "%s has as many %s as QoS %s allows",
                            fit_query_spells(query, user->name).text,
                            limit == LIMIT_GPUS ? "GPUs" : "running jobs", qos->name);
    if (qos->max_submitted_per_user &&
        limits_usage(user, where).running +
                admission_count(check->core, user, &user->pending, where) >=
            qos->max_submitted_per_user)
        return arena_printf(arena, "%s has as many unfinished jobs as QoS %s allows",
                            fit_query_spells(query, user->name).text, qos->name);
    return NULL;
}

static const char *reservation_reason(struct arena *arena, const Reservation *reservation,
                                      int64_t now_us)
{
    const char *purpose = *reservation->users ? "others" : "maintenance";

    return reservation->start_us <= now_us
               ? arena_printf(arena, "reserved for %s until %s (%s)", purpose,
                              format_zoned_moment(reservation->end_us).text, reservation->name)
               : arena_printf(
                     arena, "reserved for %s from %s (%s), so a job needs a -t that ends by then",
                     purpose, format_zoned_moment(reservation->start_us).text, reservation->name);
}

static struct amount need_of(const struct fit_query *query, const struct gpu_group *group,
                             int64_t jobs)
{
    const Inventory *node = group->node->inventory;
    struct amount one = request_least(query->request, group);
    /* Where there are fewer cores than GPUs, a job with several GPUs can still use them all. */
    int64_t cpus = node->cpus < node->n_gpus ? howmany(jobs * node->cpus, (int64_t)node->n_gpus)
                                             : jobs * one.cpus;

    return (struct amount){jobs * one.milligpus, cpus, jobs * one.mem_mib};
}

static bool has_room_for(const struct fit_query *query, const struct gpu_group *group, int64_t jobs)
{
    return obstacle_in(query, group, need_of(query, group, jobs)) == OBSTACLE_NONE;
}

/* Says why `jobs` jobs would not start in the group, where one fewer would. */
static void explain(struct arena *arena, const struct fit_query *query,
                    const struct gpu_group *group, int64_t jobs, Access *access)
{
    struct amount need = need_of(query, group, jobs);
    enum obstacle obstacle = obstacle_in(query, group, need);
    const Reservation *reservation =
        obstacle == OBSTACLE_RESERVED ? obstacle_reservation(query, group) : NULL;

    if (reservation)
        deny(access,
             *reservation->users ? AVAILABILITY__AVAILABILITY_RESERVED
                                 : AVAILABILITY__AVAILABILITY_MAINTENANCE,
             reservation_reason(arena, reservation, query->now_us));
    else if (obstacle == OBSTACLE_HELD)
        deny(access, AVAILABILITY__AVAILABILITY_HELD,
             query->rules->backfill == BACKFILL_OFF
                 ? "held for a job that is ahead in the queue"
                 : "held for a job that is ahead in the queue, so "
                   "only a job with a short -t can use it");
    else if (obstacle == OBSTACLE_NOT_LENT || obstacle == OBSTACLE_LIMIT ||
             obstacle == OBSTACLE_EXCLUDED)
        deny(access, AVAILABILITY__AVAILABILITY_DENIED,
             arena_printf(arena, "the node is %s", obstacle_text(query, arena, obstacle, group)));
    else
        deny(access, AVAILABILITY__AVAILABILITY_FULL,
             group->node->free_cpus < need.cpus ? "the node has too few cores left"
                                                : "the node has too little memory left");
}

static char *options_needed(struct arena *arena, const struct fit_query *query,
                            const struct node *node)
{
    const char *send = node->inventory->no_shared_files ? "--send PATH" : "";

    return node->site == query->request->origin
               ? (char *)send
               : arena_printf(arena, "--site %s%s%s", node->site->name, *send ? " " : "", send);
}

/* Counts how many jobs would start, up to `most`. Usually all do, so that is tried first. */
static int64_t jobs_that_start(const struct fit_query *query, const struct gpu_group *group,
                               int64_t most)
{
    int64_t count = has_room_for(query, group, most) ? most : 0;

    while (count < most && has_room_for(query, group, count + 1))
        count++;
    return count;
}

struct availability availability_in(struct availability_check *check, const struct gpu_group *group)
{
    bool has_gpus = group->gpu_type->kind == GPU_TYPE_GPUS;
    const struct fit_query *query = has_gpus ? &check->with_gpu : &check->without_gpu;
    struct availability out = {0, ACCESS__INIT};
    const struct candidate *candidate = request_candidate(query->request, group->gpu_type);
    int64_t most = has_gpus ? whole_gpus(group->free_milligpus) : 1;
    struct error rule;

    if (!group->node->open) {
        out.access.availability = AVAILABILITY__AVAILABILITY_CLOSED;
    } else if (!candidate) {
        request_suits(query->request, group->node->site, gpu_type_first_partition(group->gpu_type),
                      &(uint32_t){0}, &rule);
        deny(&out.access, AVAILABILITY__AVAILABILITY_DENIED, arena_strdup(check->arena, rule.text));
    } else if (most) {
        struct fit_query on_nodes = obstacles_query(query, candidate);
        int64_t count = jobs_that_start(&on_nodes, group, most);
        const char *limit = count ? limit_reason(check, query, candidate) : NULL;

        if (limit)
            deny(&out.access, AVAILABILITY__AVAILABILITY_DENIED, limit);
        else if (count < most)
            explain(check->arena, &on_nodes, group, count + 1, &out.access);
        if (count && !limit)
            out.access.needs = options_needed(check->arena, query, group->node);
        out.free_gpus = has_gpus && !limit ? count : 0;
    }
    return out;
}

static void look_while_reserved(void *context)
{
    struct availability_check *check = context;

    check->look(check->context, check);
}

/* A job for one site does not queue behind those of its user's that wait for other sites. */
static const struct turn *turns_at_sites(struct core *core, uint32_t user_id,
                                         const struct resource_request *request, int64_t now_us,
                                         struct arena *arena)
{
    struct turn *turns = ARENA_ARRAY(arena, struct turn, core->cluster.sites.all.len);

    VEC_EACH (site, core->cluster.sites.all) {
        struct resource_request *there = request_at_site(&core->requests, request, (*site)->name);

        turns[(*site)->number] = queue_turn_if_submitted(&core->queue, user_id, there, now_us);
        request_release(&core->requests, there);
    }
    return turns;
}

void availability_inspect(struct core *core, uint32_t user_id, const char *site, int64_t now_us,
                          struct arena *arena,
                          void (*look)(void *context, struct availability_check *check),
                          void *context)
{
    Resources wanted = RESOURCES__INIT;
    Reach reach = REACH__INIT;

    reach.origin = (char *)site;

    struct resource_request *without_gpu = request_get(&core->requests, &wanted, &reach);

    wanted.gpus = 1;

    struct resource_request *with_gpu = request_get(&core->requests, &wanted, &reach);
    struct availability_check check = {core,
                                       fit_query_for_new_job(core, user_id, with_gpu, now_us),
                                       fit_query_for_new_job(core, user_id, without_gpu, now_us),
                                       arena,
                                       look,
                                       context};

    schedule_inspect(core, with_gpu,
                     queue_turn_if_submitted(&core->queue, user_id, with_gpu, now_us),
                     turns_at_sites(core, user_id, with_gpu, now_us, arena), now_us,
                     look_while_reserved, &check);
    request_release(&core->requests, with_gpu);
    request_release(&core->requests, without_gpu);
}

void availability_note_account(struct core *core, uint32_t user_id, uint32_t node_id,
                               bool has_account, int64_t now_us)
{
    struct user *user = queue_user(&core->queue, user_id);
    bool had_account = true;

    for (size_t i = user->exclusions.len; i-- > 0;) {
        if (user->exclusions.items[i].node_id == node_id &&
            user->exclusions.items[i].has_no_account) {
            had_account = false;
            VEC_DROP(user->exclusions, i);
        }
    }
    if (!has_account)
        VEC_PUSH(user->exclusions,
                 (struct node_exclusion){node_id, now_us + NO_ACCOUNT_US, .has_no_account = true});
    core->changed |= has_account != had_account;
}
