#include "worker/exec/supervisor_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/os/process.h"
#include "base/os/spawn.h"
#include "proto/auth/keys.h"
#include "worker/ipc/status_file_layout.h"

/* The folder of status files keeps its released name, so that running jobs are adopted. */
#define STATUS_FOLDER "slots"

/* Maps the status file and lists the supervisor. Returns NULL and sets errno on failure. */
static struct supervisor *add(struct supervisors *pool, const char *status_path, int status_fd)
{
    struct status_file *status =
        mmap(NULL, sizeof(*status), PROT_READ | PROT_WRITE, MAP_SHARED, status_fd, 0);

    if (status == MAP_FAILED)
        return NULL;

    struct supervisor *supervisor = xcalloc(1, sizeof(*supervisor));

    supervisor->status_path = xstrdup(status_path);
    supervisor->status = status;
    supervisor->watch_fd = -1;
    DL_APPEND(pool->all, supervisor);
    return supervisor;
}

static void watch(const struct supervisors *pool, struct supervisor *supervisor, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = supervisor};

    supervisor->watch_fd = fd;
    if (epoll_ctl(pool->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0)
        die("cannot watch a supervisor: %s", strerror(errno));
}

static void unwatch(const struct supervisors *pool, struct supervisor *supervisor)
{
    if (supervisor->watch_fd < 0)
        return;
    epoll_ctl(pool->epoll_fd, EPOLL_CTL_DEL, supervisor->watch_fd, NULL);
    close(supervisor->watch_fd);
    supervisor->watch_fd = -1;
}

static void drop(struct supervisors *pool, struct supervisor *supervisor)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see the list's invariant */
    DL_DELETE(pool->all, supervisor);
    /* An idle supervisor ends when its socket closes. */
    unwatch(pool, supervisor);
    if (!supervisor->attempt) {
        unlink(supervisor->status_path);
        job_cgroup_remove(supervisor_cgroup(supervisor), supervisor->status->pids_folder);
    }
    munmap(supervisor->status, sizeof(struct status_file));
    free(supervisor->status_path);
    free(supervisor);
}

/*
 * Watches an adopted supervisor, unless it has exited. The pidfd is opened before the lock is
 * tested, since only a lock that is still held proves that the pid was the supervisor's.
 */
static bool watch_adopted(struct supervisors *pool, struct supervisor *supervisor, int status_fd,
                          struct error *error)
{
    int pidfd = (int)syscall(SYS_pidfd_open, supervisor->pid, 0), pidfd_errno = errno;

    if (flock(status_fd, LOCK_EX | LOCK_NB) == 0)
        close_once(&pidfd);
    else if (pidfd >= 0)
        watch(pool, supervisor, pidfd);
    else
        return FAIL(error, "cannot watch process %d, which runs a job: %s (Linux 5.3 is needed)",
                    supervisor->pid, strerror(pidfd_errno));
    return true;
}

static bool adopt(struct supervisors *pool, const char *status_path, int status_fd,
                  struct error *error)
{
    struct status_file status = {0};
    ssize_t got = pread(status_fd, &status, sizeof(status), 0);

    if (status.control.format && status.control.format != STATUS_FILE_FORMAT &&
        flock(status_fd, LOCK_EX | LOCK_NB) != 0)
        return FAIL(
            error,
            "%s belongs to a job that another version of gpool is running; wait for it to end",
            status_path);
    if (got < (ssize_t)STATUS_FILE_MIN_BYTES || status.control.format != STATUS_FILE_FORMAT) {
        unlink(status_path);
        return true;
    }
    /* An earlier release's file is shorter, and the fields that it lacks read as zero. */
    if (got < (ssize_t)sizeof(status) && ftruncate(status_fd, sizeof(status)) != 0)
        return FAIL(error, "cannot extend %s: %s", status_path, strerror(errno));

    struct supervisor *supervisor = add(pool, status_path, status_fd);

    if (!supervisor)
        return FAIL(error, "cannot map %s: %s", status_path, strerror(errno));
    supervisor->adopted = true;
    supervisor->pid = status.control.supervisor_pid;
    return !status.control.id.job_id || watch_adopted(pool, supervisor, status_fd, error);
}

struct adoption {
    struct supervisors *pool;
    struct error *error;
    bool succeeded;
};

static void adopt_entry(void *context, const char *name)
{
    struct adoption *adoption = context;
    struct path path = path_format("%s/%s", adoption->pool->folder.text, name);
    int status_fd = open(path.text, O_RDWR | O_CLOEXEC);

    adoption->succeeded &=
        status_fd >= 0 ? adopt(adoption->pool, path.text, status_fd, adoption->error)
                       : FAIL(adoption->error, "cannot open %s: %s", path.text, strerror(errno));
    close_once(&status_fd);
}

bool supervisors_open(struct supervisors *pool, const char *state, const struct cgroups *cgroups,
                      struct error *error)
{
    struct adoption adoption = {pool, error, true};

    pool->folder = path_format("%s/" STATUS_FOLDER, state);
    pool->cgroups = cgroups;
    pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (!spawn_find_program("gpool-supervisor", &pool->program, error) ||
        !folder_make_private(pool->folder.text, error))
        return false;
    if (!folder_each(pool->folder.text, adopt_entry, &adoption))
        return FAIL(error, "cannot read %s: %s", pool->folder.text, strerror(errno));
    return adoption.succeeded;
}

void supervisors_close(struct supervisors *pool)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        drop(pool, each);
    close(pool->epoll_fd);
}

static struct status_id status_id_of(const AttemptId *id)
{
    return (struct status_id){id->job_id, id->epoch, id->serial};
}

static bool status_id_equal(struct status_id a, struct status_id b)
{
    return a.job_id == b.job_id && a.epoch == b.epoch && a.serial == b.serial;
}

void supervisors_drop_all(struct supervisors *pool)
{
    while (pool->all) {
        pool->all->attempt = NULL;
        drop(pool, pool->all);
    }
}

struct supervisor *supervisors_find(const struct supervisors *pool, const AttemptId *id)
{
    struct supervisor *each;

    DL_FOREACH (pool->all, each)
        if (status_id_equal(each->status->control.id, status_id_of(id)))
            return each;
    return NULL;
}

static bool spawn(struct supervisors *pool, struct supervisor *supervisor, int status_fd,
                  struct error *error)
{
    struct status_control *control = &supervisor->status->control;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, "cannot set up a supervisor: %s", strerror(errno));

    int fds[] = {-1, -1, -1, [SUPERVISOR_SOCKET_FD] = ends[1], [SUPERVISOR_STATUS_FD] = status_fd};

    control->format = STATUS_FILE_FORMAT;
    cgroups_job_paths(pool->cgroups, path_base(supervisor->status_path), &control->cgroup,
                      supervisor->status->pids_folder);
    control->supervisor_pid = supervisor->pid =
        spawn_program((char *[]){pool->program.text, NULL}, fds, ARRAY_LEN(fds), error);
    close(ends[1]);
    watch(pool, supervisor, ends[0]);
    if (supervisor->pid > 0)
        cgroups_move_supervisor(pool->cgroups, supervisor->pid);
    return supervisor->pid > 0;
}

static struct supervisor *start(struct supervisors *pool, struct error *error)
{
    static const char blank[sizeof(struct status_file)];
    struct path status_path = path_format("%s/XXXXXX", pool->folder.text);
    int status_fd = mkostemp(status_path.text, O_CLOEXEC), lock_fd = -1;
    struct supervisor *supervisor = NULL;

    /*
     * The file is written in full at once, so that a full disk cannot lose an outcome later. It is
     * locked through a second descriptor, since the worker's mapping would keep a lock on the first
     * alive after the supervisor has exited.
     */
    if (status_fd >= 0 && write_all(status_fd, blank, sizeof(blank)) &&
        (lock_fd = open(status_path.text, O_RDWR | O_CLOEXEC)) >= 0 && flock(lock_fd, LOCK_EX) == 0)
        supervisor = add(pool, status_path.text, status_fd);
    if (!supervisor) {
        error_set(error, "cannot set up a supervisor in %s: %s", pool->folder.text,
                  strerror(errno));
        if (status_fd >= 0)
            unlink(status_path.text);
    } else if (!spawn(pool, supervisor, lock_fd, error)) {
        drop(pool, supervisor);
        supervisor = NULL;
    }
    close_once(&status_fd);
    close_once(&lock_fd);
    return supervisor;
}

static bool send_job(struct supervisors *pool, struct supervisor *supervisor, const AttemptId *id,
                     blob spec, int64_t contact_us, struct error *error)
{
    struct status_control *control = &supervisor->status->control;

    supervisor->status->credential.len = 0;
    control->id = status_id_of(id);
    control->contact_us = contact_us;
    control->stop_phase = STATUS_NONE;
    control->notices = 0;
    for (int scope = 0; scope < SCOPE_COUNT; scope++)
        control->signals[scope] = 0;
    control->wants_terminal_server = false;
    supervisor->status->reader = (struct status_reader){0};
    supervisor->status->gpu_use = (struct status_gpu_use){0};
    if (launch_spec_send(supervisor->watch_fd, spec))
        return true;
    error_set(error, "cannot reach a supervisor: %s", strerror(errno));
    control->id = (struct status_id){0};
    drop(pool, supervisor);
    return false;
}

struct supervisor *supervisors_launch(struct supervisors *pool, const AttemptId *id, blob spec,
                                      int64_t contact_us, struct error *error)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        if (!each->attempt && !each->adopted && send_job(pool, each, id, spec, contact_us, error))
            return each;

    struct supervisor *fresh = start(pool, error);

    return fresh && send_job(pool, fresh, id, spec, contact_us, error) ? fresh : NULL;
}

struct supervisor *supervisors_next_event(struct supervisors *pool)
{
    struct epoll_event event;
    char done;

    if (epoll_wait(pool->epoll_fd, &event, 1, 0) != 1)
        return NULL;

    struct supervisor *supervisor = event.data.ptr;

    if (supervisor->adopted || read(supervisor->watch_fd, &done, 1) != 1)
        unwatch(pool, supervisor);
    return supervisor;
}

void supervisors_release(struct supervisors *pool, struct supervisor *supervisor)
{
    supervisor->attempt = NULL;
    /* If the job did not start, the supervisor's cgroup paths may be in a folder that is gone. */
    if (supervisor->adopted || supervisor->watch_fd < 0 ||
        supervisor->status->report.phase == STATUS_NOT_STARTED)
        drop(pool, supervisor);
}

void supervisors_trim(struct supervisors *pool)
{
    struct supervisor *supervisor, *next;
    struct error error;
    bool has_spare = false;

    DL_FOREACH_SAFE (pool->all, supervisor, next) {
        if (supervisor->attempt)
            continue;
        if (has_spare || supervisor->adopted)
            drop(pool, supervisor);
        else
            has_spare = true;
    }
    if (!has_spare)
        start(pool, &error);
}

void supervisors_add_note(const struct supervisors *pool, uint32_t uid, const char *path,
                          const char *line)
{
    struct path number = path_format("%u", uid);
    char *argv[] = {
        (char *)pool->program.text, "--note", number.text, (char *)path, (char *)line, NULL};
    struct error error;

    if (spawn_program(argv, (int[]){-1, -1, -1}, 3, &error) < 0)
        log_line("%s", error.text);
}

static void wake(const struct supervisor *supervisor)
{
    if (supervisor->adopted)
        syscall(SYS_pidfd_send_signal, supervisor->watch_fd, SUPERVISOR_WAKE_SIGNAL, NULL, 0);
    else
        signal_process(supervisor->pid, SUPERVISOR_WAKE_SIGNAL);
}

void supervisor_stop(struct supervisor *supervisor, enum status_phase phase, const char *reason,
                     uint32_t grace_s)
{
    struct status_control *control = &supervisor->status->control;

    if (control->stop_phase == STATUS_NONE) {
        snprintf(control->stop_reason, sizeof(control->stop_reason), "%s", reason);
        control->stop_grace_s = grace_s;
        control->stop_phase = phase;
    } else if (!grace_s) {
        control->stop_grace_s = 0;
    }
    wake(supervisor);
}

void supervisor_notify(struct supervisor *supervisor, const char *text)
{
    struct status_control *control = &supervisor->status->control;

    snprintf(control->notice, sizeof(control->notice), "%s", text);
    control->notices++;
    wake(supervisor);
}

void supervisor_add_to_credential(struct supervisor *supervisor, blob packed)
{
    struct status_credential *addition = &supervisor->status->credential;

    if (packed.len > sizeof(addition->bytes))
        return;
    addition->writes |= 1;
    memcpy(addition->bytes, packed.data, packed.len);
    addition->len = (uint32_t)packed.len;
    addition->writes++;
}

void supervisor_signal(struct supervisor *supervisor, int signal, enum signal_scope scope)
{
    supervisor->status->control.signals[scope] |= UINT64_C(1) << (signal - 1);
    wake(supervisor);
}

struct terminal_address supervisor_start_terminal_server(struct supervisor *supervisor)
{
    struct status_control *control = &supervisor->status->control;
    uint8_t random[KEY_BYTES];

    if (!control->wants_terminal_server) {
        randombytes_buf(random, sizeof(random));
        snprintf(control->terminal_address.text, sizeof(control->terminal_address.text), "gpool-%s",
                 site_fingerprint(random).text);
        control->wants_terminal_server = true;
    }
    wake(supervisor);
    return control->terminal_address;
}

void supervisor_allow_output(struct supervisor *supervisor, const uint64_t *write_limits)
{
    struct status_reader *reader = &supervisor->status->reader;

    for (size_t i = 0; i < ARRAY_LEN(reader->write_limits); i++)
        reader->write_limits[i] = write_limits[i];
    reader->last_read_us = clock_steady_us();
    wake(supervisor);
}

void supervisor_renew(struct supervisor *supervisor, int64_t contact_us)
{
    supervisor->status->control.contact_us = contact_us;
}

const struct job_cgroup_paths *supervisor_cgroup(const struct supervisor *supervisor)
{
    return &supervisor->status->control.cgroup;
}

static bool has_begun(const struct status_file *status)
{
    return status_id_equal(status->report.id, status->control.id);
}

struct status_usage supervisor_usage(const struct supervisor *supervisor)
{
    return has_begun(supervisor->status) ? supervisor->status->usage
                                         : (struct status_usage){-1, -1, -1};
}

struct status_report supervisor_report(const struct supervisor *supervisor)
{
    struct status_report report = supervisor->status->report;

    report.reason[sizeof(report.reason) - 1] = '\0';
    return has_begun(supervisor->status)
               ? report
               : (struct status_report){.phase = STATUS_NONE, .exit_code = -1};
}
