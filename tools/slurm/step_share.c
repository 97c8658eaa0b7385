/*
 * Steps that run at the same time divide their job's cores and GPUs between them. A step holds a
 * core or a GPU by binding an abstract socket name for it, which the kernel frees however the step
 * ends.
 */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/abstract_socket.h"
#include "base/os/daemon.h"
#include "proto/model/job_socket.h"
#include "tools/slurm/step.h"

enum {
    RETRY_US = 20 * 1000,
    FEW_FILES = 256
};

struct resource {
    const char *name;
    uint32_t total, wanted, held;
    bool *is_held;
};

/* Returns the socket that holds the name, or -1 with errno set. */
static int take_name(const char *resource, uint32_t index)
{
    return abstract_bind(path_format("%s-%s-%u", getenv(JOB_SOCKET_VARIABLE), resource, index).text,
                         SOCK_DGRAM);
}

static bool take_free(struct resource *resource, struct error *error)
{
    for (uint32_t i = 0; i < resource->total && resource->held < resource->wanted; i++) {
        if (resource->is_held[i])
            continue;
        resource->is_held[i] = take_name(resource->name, i) >= 0;
        resource->held += resource->is_held[i];
        if (!resource->is_held[i] && errno != EADDRINUSE)
            return FAIL(error, "cannot claim a %s: %s", resource->name, strerror(errno));
    }
    return true;
}

/* Pins the step to the cores that it holds, but only if the job itself is pinned to its cores. */
static void pin(const struct resource *cores)
{
    cpu_set_t set;

    if (!cores->wanted || sched_getaffinity(0, sizeof(set), &set) != 0 ||
        CPU_COUNT(&set) != (int)cores->total)
        return;
    for (int cpu = 0, index = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set) && !cores->is_held[index++])
            CPU_CLR(cpu, &set);
    sched_setaffinity(0, sizeof(set), &set);
}

bool step_share_take(struct step *step, uint32_t job_cpus, uint32_t cpus, uint32_t gpus,
                     struct error *error)
{
    struct resource cores = {"core", job_cpus, cpus, 0, ARENA_ARRAY(step->arena, bool, job_cpus)};
    struct resource cards = {"GPU", (uint32_t)step->gpu_count, gpus, 0,
                             ARENA_ARRAY(step->arena, bool, step->gpu_count + 1)};
    bool has_logged = step->values[OPTION_QUIET] != NULL;
    int lock_fd = -1;

    if (cpus + gpus > FEW_FILES)
        daemon_raise_file_limit();
    /*
     * Only the step that holds the lock collects cores and GPUs, so two steps never wait for each
     * other.
     */
    while (cores.held < cpus || cards.held < gpus) {
        if (lock_fd < 0 && (lock_fd = take_name("turn", 0)) < 0 && errno != EADDRINUSE)
            return FAIL(error, "cannot take the lock that steps share: %s", strerror(errno));
        if (lock_fd >= 0 && !(take_free(&cores, error) && take_free(&cards, error)))
            return false;
        if (cores.held == cpus && cards.held == gpus)
            break;
        if (lock_fd >= 0 && !has_logged)
            log_line("step %u waits for %s that other steps have; --overlap would share them",
                     step->id, cores.held < cpus ? "cores" : "GPUs");
        has_logged |= lock_fd >= 0;
        usleep(RETRY_US);
    }
    close_once(&lock_fd);
    pin(&cores);
    step->gpu_count = gpus ? 0 : step->gpu_count;
    for (uint32_t i = 0; i < cards.total; i++)
        if (cards.is_held[i])
            step->gpus[step->gpu_count++] = step->gpus[i];
    return true;
}
