/* gpool-supervisor: the loop over jobs. job.h describes the program. */
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/process.h"
#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/inheritance.h"
#include "worker/libexec/supervisor/job.h"
#include "worker/libexec/supervisor/limits.h"
#include "worker/libexec/supervisor/start.h"
#include "worker/libexec/supervisor/stopwatch.h"
#include "worker/libexec/supervisor/watch.h"
#include "worker/libexec/supervisor/watchdog.h"

/*
 * The outcome of a job that ran for longer than this is synced to disk. For a shorter job the sync
 * is not worth its cost, since the outcome reaches the broker about as soon.
 */
#define WORTH_A_SYNC_US SECOND_US

/* SIGTERM ends an idle supervisor, but a busy one must end its job first. */
static void catch_sigterm(bool caught)
{
    sigset_t term;

    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(caught ? SIG_BLOCK : SIG_UNBLOCK, &term, NULL);
}

static void supervise(struct job *job, int signals_fd)
{
    struct status_report *report = &job->report;
    struct output *notes = job_notes(job);

    stopwatch_reset();
    job->status->usage = (struct status_usage){-1, -1, -1};
    /* This is saved before the start, so a job that may have run never looks unstarted. */
    job_save_report(job, false);
    if (job_start(job)) {
        job_save_report(job, false);
        job_watch(job, signals_fd);
        limits_mention_processes(job);
    }
    terminals_close(job);
    if ((report->phase != STATUS_EXITED || report->exit_code == EXIT_NOT_FOUND) &&
        report->phase != STATUS_NOT_STARTED && report->phase != STATUS_NO_ROOM &&
        report->phase != STATUS_NO_DIRECTORY && !job->spec->streamed) {
        output_note(notes, "job %" PRIu64 ": %s", report->id.job_id, report->reason);
        report->reason_logged = !notes->log_errno;
    }
    job_clean_up(job);
    for (size_t i = 0; i < ARRAY_LEN(job->outputs); i++)
        output_describe_losses(&job->outputs[i], report->reason, sizeof(report->reason));
    report->has_log = job->outputs[0].logged || job->outputs[1].logged;
    job_save_report(job, true);
}

/* `--note`: writes the end reason to a job's output file when its own supervisor could not. */
static int add_note(uid_t uid, const char *path, const char *line)
{
    enum {
        MOST_GROUPS = 1024
    };

    const struct passwd *account = getpwuid(uid);
    gid_t groups[MOST_GROUPS];
    int count = MOST_GROUPS;
    bool is_known = account && getgrouplist(account->pw_name, account->pw_gid, groups, &count) >= 0;

    if (!is_known && uid != getuid())
        return EXIT_FAILURE;

    int fd = !is_known || credentials_assume(uid, account->pw_gid, groups, (size_t)count)
                 ? open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY)
                 : -1;
    bool written = fd >= 0 && write_all(fd, line, strlen(line)) && close(fd) == 0;

    credentials_restore();
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

/*
 * Removes the job's cgroups, and the worker's folders above them. Those can be removed only once
 * the worker has gone, since it keeps a leaf in each.
 */
static void remove_cgroups(struct job_cgroup *cgroup)
{
    job_cgroup_discard(cgroup);
    for (int kind = 0; kind < JOB_CGROUP_KINDS; kind++) {
        struct path own = path_format("%s", job_cgroup_folder(cgroup, kind));

        if (*own.text)
            rmdir(dirname(own.text));
    }
}

static int watch_signals(void)
{
    sigset_t watched, blocked;

    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SUPERVISOR_WAKE_SIGNAL);
    /* These are blocked and not ignored, since a job would inherit an ignored signal. */
    blocked = watched;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    sigaddset(&watched, SIGTERM);
    return signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
}

int main(int argc, char **argv)
{
    if (argc == 5 && strcmp(argv[1], "--note") == 0)
        return add_note((uid_t)strtoul(argv[2], NULL, 10), argv[3], argv[4]);
    if (fcntl(SUPERVISOR_SOCKET_FD, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(SUPERVISOR_STATUS_FD, F_SETFD, FD_CLOEXEC) != 0)
        die("only gpool-worker starts this program");

    struct status_file *status =
        mmap(NULL, sizeof(*status), PROT_READ | PROT_WRITE, MAP_SHARED, SUPERVISOR_STATUS_FD, 0);
    int signals_fd = watch_signals();
    bool has_worker = true;

    /* Jobs must not inherit the short time slices that the worker has asked the kernel for. */
    process_wake_promptly(false);
    inheritance_prepare();
    if (status == MAP_FAILED || signals_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        chdir("/") != 0 || !watchdog_start(status))
        die("cannot map the status file, or watch child processes");

    struct job_cgroup cgroup = {&status->control.cgroup, status->pids_folder};
    struct job_socket job_socket = {-1};

    while (has_worker) {
        struct arena arena = {0};
        const LaunchSpec *spec = launch_spec_receive(SUPERVISOR_SOCKET_FD, &arena);
        struct job job = {.status = status,
                          .cgroup = &cgroup,
                          .job_socket = &job_socket,
                          .terminals = TERMINAL_SERVER_CLOSED,
                          .directory_fd = -1,
                          .replica_fd = -1};

        has_worker = spec != NULL;
        if (has_worker) {
            job_load(&job, &arena, spec);
            catch_sigterm(true);
            supervise(&job, signals_fd);
            has_worker = write_all(SUPERVISOR_SOCKET_FD, "", 1);
            if (!has_worker || status->report.ran_us > WORTH_A_SYNC_US)
                fdatasync(SUPERVISOR_STATUS_FD);
            catch_sigterm(false);
        }
        arena_free(&arena);
    }
    remove_cgroups(&cgroup);
    return EXIT_SUCCESS;
}
