#include "worker/supervisors.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/process.h"

static struct supervisor *add(struct supervisors *pool, const char *slot_path, int slot_fd)
{
    struct supervisor *supervisor = xcalloc(1, sizeof(*supervisor));

    supervisor->slot_path = xstrdup(slot_path);
    supervisor->slot_fd = slot_fd;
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
    if (!supervisor->attempt)
        unlink(supervisor->slot_path);
    close(supervisor->slot_fd);
    free(supervisor->slot_path);
    free(supervisor);
}

static bool adopt(struct supervisors *pool, const char *slot_path, struct error *error)
{
    int slot_fd = open(slot_path, O_RDWR | O_CLOEXEC);

    if (slot_fd < 0)
        return FAIL(error, "cannot open %s: %s", slot_path, strerror(errno));

    struct supervisor *supervisor = add(pool, slot_path, slot_fd);
    struct slot_claim *claim = &supervisor->claim;

    supervisor->adopted = true;
    if (pread(slot_fd, claim, sizeof(*claim), 0) != sizeof(*claim) || !claim->job_id)
        return true;
    if (claim->format != SUPERVISOR_FORMAT)
        return FAIL(error, "%s is from a newer gpool; upgrade this one", slot_path);

    /* The lock is tested second: while it is held, the pid is still the supervisor's. */
    int pidfd = (int)syscall(SYS_pidfd_open, claim->supervisor_pid, 0), pidfd_errno = errno;

    if (flock(slot_fd, LOCK_EX | LOCK_NB) == 0) {
        if (pidfd >= 0)
            close(pidfd);
    } else if (pidfd >= 0) {
        watch(pool, supervisor, pidfd);
    } else {
        return FAIL(error, "cannot follow process %d, which runs a job: %s (Linux 5.3 is needed)",
                    claim->supervisor_pid, strerror(pidfd_errno));
    }
    return true;
}

bool supervisors_open(struct supervisors *pool, const char *state, struct error *error)
{
    pool->folder = path_format("%s/slots", state);
    pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (!program_find("gpool-supervisor", &pool->program, error) ||
        !folder_make_private(pool->folder.text, error))
        return false;

    DIR *folder = opendir(pool->folder.text);
    bool opened = folder || FAIL(error, "cannot read %s: %s", pool->folder.text, strerror(errno));

    for (const struct dirent *entry; folder && opened && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            opened =
                adopt(pool, path_format("%s/%s", pool->folder.text, entry->d_name).text, error);
    if (folder)
        closedir(folder);
    /* Supervisors are heard through their descriptors, so nothing needs to wait for them. */
    signal(SIGCHLD, SIG_IGN);
    return opened;
}

void supervisors_close(struct supervisors *pool)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        drop(pool, each);
    close(pool->epoll_fd);
}

struct supervisor *supervisors_find(const struct supervisors *pool, const AttemptId *id)
{
    struct supervisor *each;

    DL_FOREACH (pool->all, each)
        if (each->claim.job_id == id->job_id && each->claim.attempt == id->attempt)
            return each;
    return NULL;
}

static struct supervisor *start(struct supervisors *pool, struct error *error)
{
    static const char blank[sizeof(struct slot)];
    struct path slot_path = path_format("%s/XXXXXX", pool->folder.text);
    int slot_fd = mkostemp(slot_path.text, O_CLOEXEC), ends[2];
    struct supervisor *supervisor = slot_fd < 0 ? NULL : add(pool, slot_path.text, slot_fd);
    pid_t pid = -1;

    /* Written in full now, so that a full disk cannot keep an outcome out later. */
    if (!supervisor || flock(slot_fd, LOCK_EX) != 0 || !write_all(slot_fd, blank, sizeof(blank)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, "cannot set up a supervisor in %s: %s", pool->folder.text,
                  strerror(errno));
    } else {
        int fds[] = {-1, -1, -1, [SUPERVISOR_SOCKET_FD] = ends[1], [SUPERVISOR_SLOT_FD] = slot_fd};

        pid = program_start((char *[]){pool->program.text, NULL}, fds, ARRAY_LEN(fds), error);
        close(ends[1]);
        watch(pool, supervisor, ends[0]);
        supervisor->claim.supervisor_pid = pid;
    }
    if (supervisor && pid < 0)
        drop(pool, supervisor);
    return pid < 0 ? NULL : supervisor;
}

static bool save_claim(const struct supervisor *supervisor)
{
    return pwrite(supervisor->slot_fd, &supervisor->claim, sizeof(supervisor->claim), 0) ==
           sizeof(supervisor->claim);
}

static bool hand_over(struct supervisors *pool, struct supervisor *supervisor,
                      const struct buffer *order, struct error *error)
{
    const struct order_header *header = (const struct order_header *)order->data;

    supervisor->claim = (struct slot_claim){SUPERVISOR_FORMAT, header->attempt, header->job_id,
                                            supervisor->claim.supervisor_pid};
    if (save_claim(supervisor) && write_all(supervisor->watch_fd, order->data, order->len))
        return true;
    error_set(error, "cannot reach the job's supervisor: %s", strerror(errno));
    drop(pool, supervisor);
    return false;
}

struct supervisor *supervisors_launch(struct supervisors *pool, const struct buffer *order,
                                      struct error *error)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        if (!each->attempt && hand_over(pool, each, order, error))
            return each;

    struct supervisor *fresh = start(pool, error);

    return fresh && hand_over(pool, fresh, order, error) ? fresh : NULL;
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
    if (supervisor->adopted || supervisor->watch_fd < 0)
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

void supervisor_stop(struct supervisor *supervisor, const char *reason)
{
    struct slot_claim *claim = &supervisor->claim;

    snprintf(claim->stop_reason, sizeof(claim->stop_reason), "%s", *reason ? reason : "cancelled");
    if (!save_claim(supervisor))
        log_line("cannot write %s: %s", supervisor->slot_path, strerror(errno));
    else if (supervisor->adopted)
        syscall(SYS_pidfd_send_signal, supervisor->watch_fd, SUPERVISOR_NUDGE, NULL, 0);
    else
        kill(claim->supervisor_pid, SUPERVISOR_NUDGE);
}

struct slot_report supervisor_report(const struct supervisor *supervisor)
{
    struct slot_report report;

    if (pread(supervisor->slot_fd, &report, sizeof(report), offsetof(struct slot, report)) !=
            sizeof(report) ||
        report.job_id != supervisor->claim.job_id || report.attempt != supervisor->claim.attempt)
        return (struct slot_report){.phase = SLOT_EMPTY, .exit_code = -1};
    report.reason[sizeof(report.reason) - 1] = '\0';
    return report;
}
