#include "worker/libexec/supervisor/inheritance.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioprio.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

#define TMPDIR_VARIABLE "TMPDIR="

static struct rlimit node_limits[RLIM_NLIMITS];
static bool has_oom_adjustment;

/* Each of these calls may need a privilege. Without it, the worker's setting remains. */
void inheritance_prepare(void)
{
    struct rlimit *locked = &node_limits[RLIMIT_MEMLOCK];

    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, 0);
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
    /* NCCL and RDMA pin memory. The job's cgroup still limits how much it can have. */
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &node_limits[resource]);
    locked->rlim_cur = locked->rlim_max;
    setrlimit(RLIMIT_MEMLOCK, locked);
    has_oom_adjustment = *kernel_read("/proc/self", "oom_score_adj").text != '0';
}

void inheritance_apply(const struct soft_limits *limits)
{
    /* The supervisor itself keeps whatever protection from the OOM killer the worker has. */
    int fd = has_oom_adjustment ? open("/proc/self/oom_score_adj", O_WRONLY) : -1;

    if (fd >= 0) {
        write_all(fd, "0", 1);
        close(fd);
    }
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        const struct rlimit *node = &node_limits[resource];
        rlim_t soft = MIN(limits->values[resource], node->rlim_max);

        if (limits->given >> resource & 1 && soft != node->rlim_cur)
            setrlimit(resource, &(struct rlimit){soft, node->rlim_max});
    }
}

static bool make_usable(const char *folder)
{
    return (mkdir(folder, S_IRWXU) == 0 || errno == EEXIST) &&
           faccessat(AT_FDCWD, path_format("%s/.", folder).text, W_OK | X_OK, AT_EACCESS) == 0;
}

void inheritance_check_tmpdir(struct job *job, struct error *warning)
{
    for (char **each = job->envp; *each; each++) {
        if (!text_starts_with(*each, TMPDIR_VARIABLE))
            continue;

        const char *folder = *each + strlen(TMPDIR_VARIABLE);

        if (!*folder || strcmp(folder, "/tmp") == 0 || make_usable(folder))
            continue;
        error_set(warning, "TMPDIR is set to /tmp, since %s cannot be used on node %s: %s", folder,
                  job->spec->node, strerror(errno));
        *each = TMPDIR_VARIABLE "/tmp";
    }
}
