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

/* NULL on failure, and errno then says why. */
static struct supervisor *add(struct supervisors *pool, const char *slot_path, int slot_fd)
{
    struct slot *slot = mmap(NULL, sizeof(*slot), PROT_READ | PROT_WRITE, MAP_SHARED, slot_fd, 0);

    if (slot == MAP_FAILED)
        return NULL;

    struct supervisor *supervisor = xcalloc(1, sizeof(*supervisor));

    supervisor->slot_path = xstrdup(slot_path);
    supervisor->slot = slot;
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
        unlink(supervisor->slot_path);
        job_cgroup_remove(supervisor_cgroup(supervisor), supervisor->slot->pids_folder);
    }
    munmap(supervisor->slot, sizeof(struct slot));
    free(supervisor->slot_path);
    free(supervisor);
}

/* The lock is tested second: while it is held, the pid is still the supervisor's. */
static bool follow(struct supervisors *pool, struct supervisor *supervisor, int slot_fd,
                   struct error *error)
{
    int pidfd = (int)syscall(SYS_pidfd_open, supervisor->pid, 0), pidfd_errno = errno;

    if (flock(slot_fd, LOCK_EX | LOCK_NB) == 0)
        close_once(&pidfd);
    else if (pidfd >= 0)
        watch(pool, supervisor, pidfd);
    else
        return FAIL(error, "cannot follow process %d, which runs a job: %s (Linux 5.3 is needed)",
                    supervisor->pid, strerror(pidfd_errno));
    return true;
}

static bool adopt(struct supervisors *pool, const char *slot_path, int slot_fd, struct error *error)
{
    struct slot slot = {0};
    ssize_t got = pread(slot_fd, &slot, sizeof(slot), 0);

    if (slot.claim.format && slot.claim.format != SLOT_FORMAT &&
        flock(slot_fd, LOCK_EX | LOCK_NB) != 0)
        return FAIL(error, "%s is of a job under another version of gpool; let that one finish it",
                    slot_path);
    if (got < (ssize_t)SLOT_LEAST_BYTES || slot.claim.format != SLOT_FORMAT) {
        unlink(slot_path);
        return true;
    }
    /* The slot of an earlier release is shorter, and the fields that it lacks read as zero. */
    if (got < (ssize_t)sizeof(slot) && ftruncate(slot_fd, sizeof(slot)) != 0)
        return FAIL(error, "cannot extend %s: %s", slot_path, strerror(errno));

    struct supervisor *supervisor = add(pool, slot_path, slot_fd);

    if (!supervisor)
        return FAIL(error, "cannot map %s: %s", slot_path, strerror(errno));
    supervisor->adopted = true;
    supervisor->pid = slot.claim.supervisor_pid;
    return !slot.claim.id.job_id || follow(pool, supervisor, slot_fd, error);
}

struct adoption {
    struct supervisors *pool;
    struct error *error;
    bool sound;
};

static void adopt_entry(void *context, const char *name)
{
    struct adoption *adoption = context;
    struct path path = path_format("%s/%s", adoption->pool->folder.text, name);
    int slot_fd = open(path.text, O_RDWR | O_CLOEXEC);

    adoption->sound &=
        slot_fd >= 0 ? adopt(adoption->pool, path.text, slot_fd, adoption->error)
                     : FAIL(adoption->error, "cannot open %s: %s", path.text, strerror(errno));
    close_once(&slot_fd);
}

bool supervisors_open(struct supervisors *pool, const char *state, const struct cgroups *cgroups,
                      struct error *error)
{
    struct adoption adoption = {pool, error, true};

    pool->folder = path_format("%s/slots", state);
    pool->cgroups = cgroups;
    pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (!program_find("gpool-supervisor", &pool->program, error) ||
        !folder_make_private(pool->folder.text, error))
        return false;
    if (!folder_each(pool->folder.text, adopt_entry, &adoption))
        return FAIL(error, "cannot read %s: %s", pool->folder.text, strerror(errno));
    return adoption.sound;
}

void supervisors_close(struct supervisors *pool)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        drop(pool, each);
    close(pool->epoll_fd);
}

static bool slot_id_equal(struct slot_id a, struct slot_id b)
{
    return a.job_id == b.job_id && a.epoch == b.epoch && a.serial == b.serial;
}

struct supervisor *supervisors_find(const struct supervisors *pool, const AttemptId *id)
{
    struct supervisor *each;

    DL_FOREACH (pool->all, each)
        if (slot_id_equal(each->slot->claim.id,
                          (struct slot_id){id->job_id, id->epoch, id->serial}))
            return each;
    return NULL;
}

static bool spawn(struct supervisors *pool, struct supervisor *supervisor, int slot_fd,
                  struct error *error)
{
    struct slot_claim *claim = &supervisor->slot->claim;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, "cannot set up a supervisor: %s", strerror(errno));

    int fds[] = {-1, -1, -1, [SUPERVISOR_SOCKET_FD] = ends[1], [SUPERVISOR_SLOT_FD] = slot_fd};

    claim->format = SLOT_FORMAT;
    cgroups_place_job(pool->cgroups, path_base(supervisor->slot_path), &claim->cgroup,
                      supervisor->slot->pids_folder);
    claim->supervisor_pid = supervisor->pid =
        program_start((char *[]){pool->program.text, NULL}, fds, ARRAY_LEN(fds), error);
    close(ends[1]);
    watch(pool, supervisor, ends[0]);
    if (supervisor->pid > 0)
        cgroups_shelter(pool->cgroups, supervisor->pid);
    return supervisor->pid > 0;
}

static struct supervisor *start(struct supervisors *pool, struct error *error)
{
    static const char blank[sizeof(struct slot)];
    struct path slot_path = path_format("%s/XXXXXX", pool->folder.text);
    int slot_fd = mkostemp(slot_path.text, O_CLOEXEC), lock_fd = -1;
    struct supervisor *supervisor = NULL;

    /*
     * Written in full now, so that a full disk cannot keep an outcome out later. Locked through a
     * second opening, since a mapping would hold the lock after the supervisor's end.
     */
    if (slot_fd >= 0 && write_all(slot_fd, blank, sizeof(blank)) &&
        (lock_fd = open(slot_path.text, O_RDWR | O_CLOEXEC)) >= 0 && flock(lock_fd, LOCK_EX) == 0)
        supervisor = add(pool, slot_path.text, slot_fd);
    if (!supervisor) {
        error_set(error, "cannot set up a supervisor in %s: %s", pool->folder.text,
                  strerror(errno));
        if (slot_fd >= 0)
            unlink(slot_path.text);
    } else if (!spawn(pool, supervisor, lock_fd, error)) {
        drop(pool, supervisor);
        supervisor = NULL;
    }
    close_once(&slot_fd);
    close_once(&lock_fd);
    return supervisor;
}

static bool hand_over(struct supervisors *pool, struct supervisor *supervisor,
                      const struct buffer *order, int64_t contact_us, struct error *error)
{
    struct slot_claim *claim = &supervisor->slot->claim;

    claim->id = ((const struct order_header *)order->data)->id;
    claim->contact_us = contact_us;
    claim->stop_phase = SLOT_EMPTY;
    claim->notices = 0;
    for (int scope = 0; scope < SCOPE_COUNT; scope++)
        claim->signals[scope] = 0;
    claim->wants_door = false;
    supervisor->slot->reader = (struct slot_reader){0};
    supervisor->slot->gpu_use = (struct slot_gpu_use){0};
    if (write_all(supervisor->watch_fd, order->data, order->len))
        return true;
    error_set(error, "cannot reach a supervisor: %s", strerror(errno));
    claim->id = (struct slot_id){0};
    drop(pool, supervisor);
    return false;
}

struct supervisor *supervisors_launch(struct supervisors *pool, const struct buffer *order,
                                      int64_t contact_us, struct error *error)
{
    struct supervisor *each, *next;

    DL_FOREACH_SAFE (pool->all, each, next)
        if (!each->attempt && !each->adopted && hand_over(pool, each, order, contact_us, error))
            return each;

    struct supervisor *fresh = start(pool, error);

    return fresh && hand_over(pool, fresh, order, contact_us, error) ? fresh : NULL;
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
    /* One that could not start its job may have a cell in a place that is gone. */
    if (supervisor->adopted || supervisor->watch_fd < 0 ||
        supervisor->slot->report.phase == SLOT_NOT_STARTED)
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

    if (program_start(argv, (int[]){-1, -1, -1}, 3, &error) < 0)
        log_line("%s", error.text);
}

static void nudge(const struct supervisor *supervisor)
{
    if (supervisor->adopted)
        syscall(SYS_pidfd_send_signal, supervisor->watch_fd, SUPERVISOR_NUDGE, NULL, 0);
    else
        signal_process(supervisor->pid, SUPERVISOR_NUDGE);
}

void supervisor_stop(struct supervisor *supervisor, enum slot_phase phase, const char *reason,
                     uint32_t grace_s)
{
    struct slot_claim *claim = &supervisor->slot->claim;

    if (claim->stop_phase == SLOT_EMPTY) {
        snprintf(claim->stop_reason, sizeof(claim->stop_reason), "%s", reason);
        claim->stop_grace_s = grace_s;
        claim->stop_phase = phase;
    } else if (!grace_s) {
        claim->stop_grace_s = 0;
    }
    nudge(supervisor);
}

void supervisor_notify(struct supervisor *supervisor, const char *text)
{
    struct slot_claim *claim = &supervisor->slot->claim;

    snprintf(claim->notice, sizeof(claim->notice), "%s", text);
    claim->notices++;
    nudge(supervisor);
}

void supervisor_signal(struct supervisor *supervisor, int signal, enum signal_scope scope)
{
    supervisor->slot->claim.signals[scope] |= UINT64_C(1) << (signal - 1);
    nudge(supervisor);
}

struct door_name supervisor_open_door(struct supervisor *supervisor)
{
    struct slot_claim *claim = &supervisor->slot->claim;
    uint8_t random[KEY_BYTES];

    if (!claim->wants_door) {
        randombytes_buf(random, sizeof(random));
        snprintf(claim->door.text, sizeof(claim->door.text), "gpool-%s",
                 site_fingerprint(random).text);
        claim->wants_door = true;
    }
    nudge(supervisor);
    return claim->door;
}

void supervisor_allow_output(struct supervisor *supervisor, const uint64_t *write_limits)
{
    struct slot_reader *reader = &supervisor->slot->reader;

    for (size_t i = 0; i < ARRAY_LEN(reader->write_limits); i++)
        reader->write_limits[i] = write_limits[i];
    reader->heard_us = clock_steady_us();
    nudge(supervisor);
}

void supervisor_renew(struct supervisor *supervisor, int64_t contact_us)
{
    supervisor->slot->claim.contact_us = contact_us;
}

const struct job_cgroup_place *supervisor_cgroup(const struct supervisor *supervisor)
{
    return &supervisor->slot->claim.cgroup;
}

static bool has_begun(const struct slot *slot)
{
    return slot_id_equal(slot->report.id, slot->claim.id);
}

struct slot_usage supervisor_usage(const struct supervisor *supervisor)
{
    return has_begun(supervisor->slot) ? supervisor->slot->usage : (struct slot_usage){-1, -1, -1};
}

struct slot_report supervisor_report(const struct supervisor *supervisor)
{
    struct slot_report report = supervisor->slot->report;

    report.reason[sizeof(report.reason) - 1] = '\0';
    return has_begun(supervisor->slot) ? report
                                       : (struct slot_report){.phase = SLOT_EMPTY, .exit_code = -1};
}
