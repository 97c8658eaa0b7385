/* gpool-supervisor: runs the jobs that a worker orders, one at a time, and outlives that worker. */
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <libgen.h>
#include <poll.h>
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

/* A longer job's outcome is worth a sync; a shorter one's reaches the broker about as soon. */
#define WORTH_A_SYNC_US SECOND_US

static char **split_texts(struct arena *arena, char **at, size_t count)
{
    char **texts = ARENA_ARRAY(arena, char *, count + JOB_SOCKET_MOST_VARIABLES + 2);

    for (size_t i = 0; i < count; i++, *at += strlen(*at) + 1)
        texts[i] = *at;
    return texts;
}

static bool read_order(struct arena *arena, struct job *job)
{
    struct order_header *spec = &job->spec;

    /* A blocked read would also wake each time that the worker takes an answer. */
    poll(&(struct pollfd){SUPERVISOR_SOCKET_FD, POLLIN}, 1, -1);
    if (!read_all(SUPERVISOR_SOCKET_FD, spec, sizeof(*spec)) || spec->format != ORDER_FORMAT)
        return false;

    size_t numbers =
        (size_t)spec->group_count + spec->core_count + spec->major_count + 2 * spec->file_count;
    size_t size = numbers * sizeof(uint32_t) + spec->text_bytes + spec->credential_bytes;
    uint32_t *body = arena_alloc(arena, size);
    char *at = (char *)(body + numbers);

    if (!read_all(SUPERVISOR_SOCKET_FD, body, size))
        return false;
    job->groups = body;
    job->limits = (struct job_cgroup_limits){.mem_mib = spec->mem_mib,
                                             .cpus = spec->cpus,
                                             .cores = body + spec->group_count,
                                             .core_count = spec->core_count,
                                             .major_count = spec->major_count,
                                             .file_count = spec->file_count};
    job->limits.majors = job->limits.cores + spec->core_count;
    job->limits.files = (const struct device_file *)(job->limits.majors + spec->major_count);
    job->texts = split_texts(arena, &at, ORDER_TEXTS);
    job->argv = split_texts(arena, &at, spec->argc);
    job->envp = split_texts(arena, &at, spec->envc);
    job->credential = at;
    if (!spec->has_sandbox)
        return true;
    job->sandbox_request = arena_alloc(arena, sizeof(struct sandbox_request));
    return read_all(SUPERVISOR_SOCKET_FD, job->sandbox_request, sizeof(struct sandbox_request));
}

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
    *report = (struct status_report){job->spec.id, STATUS_STARTED, 0, -1};
    job->status->usage = (struct status_usage){-1, -1, -1};
    /* Before the start, so that a job that may have run is never taken for one that has not. */
    job_save_report(job, false);
    if (job_start(job)) {
        job_save_report(job, false);
        job_watch(job, signals_fd);
        limits_mention_processes(job);
    }
    terminals_close(job);
    if ((report->phase != STATUS_EXITED || report->exit_code == EXIT_NOT_FOUND) &&
        report->phase != STATUS_NOT_STARTED && report->phase != STATUS_NO_ROOM &&
        report->phase != STATUS_NO_DIRECTORY && !job->spec.streamed) {
        output_note(notes, "job %" PRIu64 ": %s", report->id.job_id, report->reason);
        report->reason_logged = !notes->log_errno;
    }
    job_clean_up(job);
    for (size_t i = 0; i < ARRAY_LEN(job->outputs); i++)
        output_describe_losses(&job->outputs[i], report->reason, sizeof(report->reason));
    report->has_log = job->outputs[0].logged || job->outputs[1].logged;
    job_save_report(job, true);
}

/* For a job whose own supervisor could not say how it ended. */
static int add_note(const char *uid, const char *path, const char *line)
{
    enum {
        MOST_GROUPS = 1024
    };
    struct order_header spec = {.uid = (uint32_t)strtoul(uid, NULL, 10)};
    const struct passwd *account = getpwuid(spec.uid);
    gid_t groups[MOST_GROUPS];
    int count = MOST_GROUPS;

    if (account && getgrouplist(account->pw_name, account->pw_gid, groups, &count) >= 0) {
        spec.gid = account->pw_gid;
        spec.group_count = (uint32_t)count;
    } else if (spec.uid != getuid()) {
        return EXIT_FAILURE;
    }

    int fd = credentials_assume(&spec, groups)
                 ? open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY)
                 : -1;
    bool written = fd >= 0 && write_all(fd, line, strlen(line)) && close(fd) == 0;

    credentials_restore();
    return written ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The worker keeps something in those folders for as long as it needs them. */
static void leave_no_cgroups(struct job_cgroup *cgroup)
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
    /* Blocked, not ignored, since a job would inherit that. */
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
        return add_note(argv[2], argv[3], argv[4]);
    if (fcntl(SUPERVISOR_SOCKET_FD, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(SUPERVISOR_STATUS_FD, F_SETFD, FD_CLOEXEC) != 0)
        die("only gpool-worker starts this program");

    struct status_file *status =
        mmap(NULL, sizeof(*status), PROT_READ | PROT_WRITE, MAP_SHARED, SUPERVISOR_STATUS_FD, 0);
    int signals_fd = watch_signals();
    bool has_worker = true;

    /* Jobs must not inherit the worker's short slices. */
    process_wake_promptly(false);
    inheritance_prepare();
    if (status == MAP_FAILED || signals_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        chdir("/") != 0 || !watchdog_start(status))
        die("cannot map the slot, or watch child processes");

    struct job_cgroup cgroup = {&status->control.cgroup, status->pids_folder};
    struct job_socket job_socket = {-1};

    while (has_worker) {
        struct arena arena = {0};
        struct job job = {.status = status,
                          .cgroup = &cgroup,
                          .job_socket = &job_socket,
                          .terminals = TERMINAL_SERVER_CLOSED,
                          .directory_fd = -1,
                          .replica_fd = -1};

        has_worker = read_order(&arena, &job);
        if (has_worker) {
            catch_sigterm(true);
            supervise(&job, signals_fd);
            has_worker = write_all(SUPERVISOR_SOCKET_FD, "", 1);
            if (!has_worker || status->report.ran_us > WORTH_A_SYNC_US)
                fdatasync(SUPERVISOR_STATUS_FD);
            catch_sigterm(false);
        }
        arena_free(&arena);
    }
    leave_no_cgroups(&cgroup);
    return EXIT_SUCCESS;
}
