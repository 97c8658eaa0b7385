/*
 * worker/sandbox opens and enters the Linux namespaces that isolate a job. Several programs share
 * it, and worker/libexec/sandbox builds what it opens. This folder may use base, proto, worker/ipc
 * and worker/cgroup.
 *
 * This header is a guest's sandbox, as its supervisor sees it. gpool-sandbox has bubblewrap make
 * the namespaces and mounts, and slirp4netns the network. The job does not run under bubblewrap:
 * its processes join the finished sandbox as the supervisor's own children, so that signals, exit
 * statuses and shells work as they do for any other job.
 */
#pragma once

#include "worker/cgroup/job_cgroup.h"
#include "worker/ipc/sandbox.h"
#include "worker/sandbox/namespaces.h"

struct sandbox {
    pid_t init; /* 0 unless the sandbox is open */
    int control_fd;
    struct namespaces namespaces;
};

/* Makes a sandbox. Its helper processes run in the job's cgroup, and exit soon after it ends. */
enum sandbox_result sandbox_open(struct sandbox *sandbox, const struct sandbox_request *request,
                                 const struct job_cgroup *cgroup, struct error *error);
/* Tells the sandbox to end once this process and all others in it have ended. */
void sandbox_end_after(const struct sandbox *sandbox, pid_t first);
/* Ends the sandbox, which kills whatever still runs in it. */
void sandbox_close(struct sandbox *sandbox);

/*
 * Makes an empty sandbox in the background, with its temporary folder within `scratch`. Returns a
 * descriptor that turns readable when the trial is over, or -1.
 */
int sandbox_trial_start(const char *scratch, const char *temporary, struct error *error);
/* Closes the descriptor, and returns why the trial failed. The text is empty if it succeeded. */
struct error sandbox_trial_finish(int fd);
