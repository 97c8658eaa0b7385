#include "broker/service/wait_notices.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "broker/core/jobs/dependencies.h"

/* The job at the far end of its chain of dependencies, or the first there that is kept back. */
static struct job *first_in_chain(const struct core *core, struct job *job)
{
    while (job->phase == PHASE_DEPENDENT && !job->is_restored) {
        const struct dependency_set *dependency_set = job->dependency_set;
        struct job *awaited = NULL;

        for (size_t i = 0; !awaited && i < dependency_set->watch_count; i++)
            if (dependency_set->watches[i].tracker->verdict == DEPENDENCY_STATE_OPEN)
                awaited = core_job(core, dependency_set->watches[i].tracker->job_id);
        if (!awaited)
            break;
        job = awaited;
    }
    return job;
}

static const char *obstacle_of(struct broker *broker, struct job *job)
{
    static const struct {
        const char *reason, *clause;
    } obstacles[] = {
        {"JobHeldUser", "it is held until 'gpool release'"},
        {"Restored", "the broker was restored, and not every node has told what it ran"},
        {"PartitionConfig", "the rules or nodes have changed, and no longer allow it"},
        {"InsufficientFunds", "its account has no money left"},
        {"ReqNodeNotAvail", "no node that could hold it takes jobs"},
        {"NotLent", "no node that could hold it is lent to it"},
        {"NoDiskSpace", "the nodes that could hold it have no room for its files"},
        {"NoDirectory", "the nodes that could hold it lack its directory"}};

    if (job->is_restored)
        return "it comes from a backup, and waits for 'gpool release'";
    queue_refresh(&broker->core.queue, broker->now_us);

    const char *reason = core_wait_reason(&broker->core, job, broker->now_us);

    /* Just after its start, the broker has not heard from its nodes yet. */
    if (job->phase == PHASE_WAITING && broker->core.startup_grace_until_us)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(obstacles); i++)
        if (strcmp(reason, obstacles[i].reason) == 0)
            return obstacles[i].clause;
    return NULL;
}

const char *notice_about(struct broker *broker, struct job *job)
{
    struct job *first = first_in_chain(&broker->core, job);
    const struct node *node = first->run ? first->run->node : NULL;
    const char *subject =
        first == job
            ? arena_printf(&broker->arena, "job %" PRIu64, job->id)
            : arena_printf(&broker->arena, "job %" PRIu64 " depends on job %" PRIu64 ", which",
                           job->id, first->id);

    if (node)
        return node->reachable || clock_steady_us() < node->silent_since_us
                   ? NULL
                   : arena_printf(&broker->arena, "%s is on the unreachable node %s", subject,
                                  node->name);

    const char *obstacle = obstacle_of(broker, first);

    return obstacle ? arena_printf(&broker->arena,
                                   "%s cannot start yet: %s; see 'gpool why %" PRIu64 "'", subject,
                                   obstacle, first->id)
                    : NULL;
}
