#include "worker/attempt/staging.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <utlist.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "base/parse/units.h"
#include "proto/files/paths_request.h"
#include "worker/attempt/stage_request.h"
#include "worker/attempt/table.h"
#include "worker/exec/launch_spec.h"
#include "worker/ipc/stager.h"

#define SEND_AGAIN_US (30 * SECOND_US)
#define TIDY_EVERY_US HOUR_US
enum {
    /* At most this many STAGER_OUT run at once, and as many STAGER_PATHS. */
    MOST_UPLOADS = 4,
    CACHE_PARTS_OF_DISK = 10
};

enum stager_command {
    STAGER_IN,
    STAGER_OUT,
    STAGER_PATHS,
    STAGER_TIDY,
    STAGER_RETRY,
    STAGER_EVICT
};

struct stager {
    enum stager_command command;
    AttemptId id;               /* zero for a command that is not about one attempt */
    int fd, pidfd;              /* `fd` reads its standard output */
    struct stage_report report; /* the last one that it wrote */
    struct stager *prev, *next;
};

static struct path state_path(const struct worker *worker, const char *folder)
{
    return path_format("%s/%s", worker->state.text, folder);
}

static void add_cache_sample(void *context, const char *name)
{
    struct staging *staging = context;

    if (staging->cached.len < NODE_MOST_CACHED)
        VEC_PUSH(staging->cached, strtoull(name, NULL, 16));
}

static void read_cache_samples(struct worker *worker)
{
    struct staging *staging = &worker->staging;

    staging->cached.len = 0;
    folder_each(state_path(worker, SAMPLES_FOLDER).text, add_cache_sample, staging);
    if (staging->cached.len)
        qsort(staging->cached.items, staging->cached.len, sizeof(uint64_t), compare_u64);
    worker->health.must_report = true;
}

bool staging_open(struct worker *worker, struct error *error)
{
    struct staging *staging = &worker->staging;

    if (!staging->cache_mib)
        staging->cache_mib =
            disk_space_at(worker->state.text).total_bytes / CACHE_PARTS_OF_DISK / MIB_BYTES;
    staging->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    staging->may_have_outputs = true;
    staging->space.state = worker->state.text;
    staging->space.scratch_parent = path_format("%s", staging->scratch);
    dirname(staging->space.scratch_parent.text);
    scratch_space_check(&staging->space);
    read_cache_samples(worker);
    return spawn_find_program("gpool-stager", &staging->program, error);
}

static void stager_free(struct staging *staging, struct stager *stager)
{
    DL_DELETE(staging->stagers, stager);
    epoll_ctl(staging->epoll_fd, EPOLL_CTL_DEL, stager->fd, NULL);
    close(stager->fd);
    close_once(&stager->pidfd);
    free(stager);
}

static void stager_kill(const struct stager *stager)
{
    syscall(SYS_pidfd_send_signal, stager->pidfd, SIGKILL, NULL, 0);
}

void staging_stop(struct staging *staging)
{
    struct stager *each, *next;

    DL_FOREACH_SAFE (staging->stagers, each, next) {
        stager_kill(each);
        stager_free(staging, each);
    }
}

void staging_close(struct staging *staging)
{
    staging_stop(staging);
    VEC_FREE(staging->cached);
    if (staging->scratch)
        rmdir(staging->scratch);
}

static struct stager *find_stager(const struct staging *staging, enum stager_command command,
                                  const AttemptId *id)
{
    struct stager *each;

    DL_FOREACH (staging->stagers, each)
        if (each->command == command && attempt_id_equal(&each->id, id))
            return each;
    return NULL;
}

static size_t count_stagers(const struct staging *staging, enum stager_command command)
{
    const struct stager *each;
    size_t count = 0;

    DL_FOREACH (staging->stagers, each)
        count += each->command == command;
    return count;
}

/*
 * Whether a node that is leaving the grid has finished its jobs and uploads. It then removes all of
 * its copies, since nobody could fetch from them afterwards.
 */
static bool is_ready_to_leave(const struct worker *worker)
{
    return worker->is_leaving && !worker->attempts && !worker->staging.is_sending;
}

/* `input` becomes the stager's standard input, and may be -1. */
static bool start_stager(struct worker *worker, enum stager_command command, const AttemptId *id,
                         int input, struct error *error)
{
    static char *const commands[] = {
        [STAGER_IN] = "in",     [STAGER_OUT] = "out",     [STAGER_PATHS] = "paths",
        [STAGER_TIDY] = "tidy", [STAGER_RETRY] = "retry", [STAGER_EVICT] = "evict"};
    struct staging *staging = &worker->staging;
    struct stage_name argument = stage_name_of(id);
    int ends[2];

    if (command == STAGER_TIDY)
        snprintf(argument.text, sizeof(argument.text), "%" PRIu64,
                 staging->space.cache_is_short ? 0 : staging->cache_mib);
    if (command == STAGER_EVICT)
        snprintf(argument.text, sizeof(argument.text), "%s",
                 is_ready_to_leave(worker) ? "all" : "due");
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(error, "cannot make a pipe: %s", strerror(errno));

    char *argv[] = {staging->program.text, commands[command], worker->state.text, argument.text,
                    NULL};
    pid_t pid = spawn_program(argv, (int[]){input, ends[1], STDERR_FILENO}, 3, error);

    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }

    struct stager *stager = xcalloc(1, sizeof(*stager));

    *stager = (struct stager){command, attempt_id_copy(id), ends[0],
                              (int)syscall(SYS_pidfd_open, pid, 0)};
    epoll_ctl(staging->epoll_fd, EPOLL_CTL_ADD, stager->fd,
              &(struct epoll_event){EPOLLIN, {stager}});
    DL_APPEND(staging->stagers, stager);
    return true;
}

static bool start_stager_with_message(struct worker *worker, enum stager_command command,
                                      const AttemptId *id, const void *message, struct error *error)
{
    struct buffer packed = {0};

    codec_append(&packed, message);

    int input = memory_file(packed.data, packed.len, error);
    bool started = input >= 0 && start_stager(worker, command, id, input, error);

    close_once(&input);
    buffer_free(&packed);
    return started;
}

bool staging_fetch_inputs(struct worker *worker, const StageRequest *request, struct error *error)
{
    bool started = start_stager_with_message(worker, STAGER_IN, request->id, request, error);

    if (!started)
        health_note_launch_fault(&worker->health, error->text);
    return started;
}

void staging_cancel_inputs(struct staging *staging, const AttemptId *id)
{
    const struct stager *stager = find_stager(staging, STAGER_IN, id);

    if (stager)
        stager_kill(stager);
}

static bool is_revoked(const struct worker *worker, struct arena *arena,
                       const PathsRequest *request)
{
    const struct kept_site_policy *policy = &worker->verifier.site_policy;
    struct identity user;

    return kept_site_policy_revokes(policy, request->user_key) ||
           (certificate_read(arena, request->user, &user, &(struct error){""}) &&
            kept_site_policy_revokes(policy, user.issuer->key));
}

/* A request that comes while too many stagers run is dropped, since its client repeats it. */
void staging_send_paths(struct worker *worker, const SendPaths *message)
{
    struct staging *staging = &worker->staging;
    struct arena arena = {0};
    const PathsRequest *request =
        message->id
            ? paths_request_open(&arena, message->request,
                                 worker->member.membership->grid->broker_key, message->id->job_id)
            : NULL;
    struct error error;

    if (!request || is_revoked(worker, &arena, request))
        log_line("refused a request for files, since no valid key has signed it");
    else if (staging->epoll_fd && !find_stager(staging, STAGER_PATHS, message->id) &&
             count_stagers(staging, STAGER_PATHS) < MOST_UPLOADS &&
             !start_stager_with_message(worker, STAGER_PATHS, message->id, message, &error))
        log_line("%s", error.text);
    staging->may_have_outputs = true;
    arena_free(&arena);
}

/* Updates what the worker knows of its disks and cache, from an exited stager's last report. */
static void note_stager_exit(struct worker *worker, const struct stager *stager)
{
    struct staging *staging = &worker->staging;

    if (stager->report.bytes_per_s)
        staging->bytes_per_s = stager->report.bytes_per_s;
    staging->cache_has_grown |= stager->report.moved_bytes > 0;
    staging->may_have_outputs = true;
    scratch_space_add_copies(&staging->space, &stager->report);
    /* A retry may have delivered copies. This triggers an eviction, which counts them. */
    if (stager->command == STAGER_RETRY)
        staging->space.keep_until_us = 0;
    /* A stager that has sent the outputs removes the request, so this one has failed. */
    if (stager->command == STAGER_OUT && stage_request_exists(worker, &stager->id))
        staging->next_scan_us = clock_steady_us() + SEND_AGAIN_US;
    if (stager->command == STAGER_IN || stager->command == STAGER_TIDY)
        read_cache_samples(worker);
}

/* Turns the last report of the stager that fetched an attempt's files into an event. */
static enum attempt_event conclude_inputs(struct worker *worker, struct attempt *attempt,
                                          struct stage_report *report)
{
    struct staging *staging = &worker->staging;

    if (report->result == STAGE_IN_COPY) {
        launch_use_copy(&attempt->launch_spec);
        /* The job's output file is in the copy, so this path does not lead to it. */
        attempt->record->note_path.len = 0;
    }
    if (report->result == STAGE_IN_COPY || report->result == STAGE_IN_PLACE)
        return EVENT_STAGED;
    if (report->result == STAGE_IN_PROGRESS) {
        attempt_set_end_reason(
            attempt, END_REASON__END_REASON_NOT_STARTED,
            "gpool-stager, which copies a job's files, ended early; see the worker's log");
        health_note_launch_fault(&worker->health, attempt->reason);
        return EVENT_ENDED;
    }
    report->reason[sizeof(report->reason) - 1] = '\0';
    attempt_set_end_reason(attempt,
                           report->result == STAGE_NO_ROOM ? END_REASON__END_REASON_NO_ROOM
                                                           : END_REASON__END_REASON_LAUNCH_FAILED,
                           STAGING_FAILED_AT_NODE "%s", worker_node_name(worker), report->reason);
    if (report->result == STAGE_NO_ROOM) {
        scratch_space_note_failure(&staging->space);
        staging->cache_has_grown |= staging->space.cache_is_short;
    }
    return EVENT_ENDED;
}

/* Reads one report, or frees the stager if it has exited. `attempt` may be NULL. */
static enum attempt_event read_stager(struct worker *worker, struct stager *stager,
                                      struct attempt *attempt)
{
    enum attempt_event event = EVENT_NONE;

    if (read(stager->fd, &stager->report, sizeof(stager->report)) > 0) {
        if (attempt)
            attempt->staged_percent = stager->report.percent;
        return EVENT_NONE;
    }
    note_stager_exit(worker, stager);
    if (attempt && attempt->state == ATTEMPT_STAGING)
        event = conclude_inputs(worker, attempt, &stager->report);
    stager_free(&worker->staging, stager);
    return event;
}

enum attempt_event staging_next_event(struct worker *worker, struct attempt **attempt)
{
    struct staging *staging = &worker->staging;
    enum attempt_event event = EVENT_NONE;
    struct epoll_event ready;

    while (event == EVENT_NONE && staging->stagers &&
           epoll_wait(staging->epoll_fd, &ready, 1, 0) == 1) {
        struct stager *stager = ready.data.ptr;

        *attempt = stager->command == STAGER_IN ? attempts_find(worker, &stager->id) : NULL;
        event = read_stager(worker, stager, *attempt);
    }
    return event;
}

/* Outputs are sent only after the outcome is acknowledged, when the worker frees the attempt. */
static void send_outputs_if_due(void *context, const char *request_name)
{
    struct worker *worker = context;
    struct staging *staging = &worker->staging;
    AttemptId id = ATTEMPT_ID__INIT;
    struct error error;

    if (!stage_name_parse(request_name, &id) || attempts_find(worker, &id))
        return;
    staging->is_sending = true;
    if (find_stager(staging, STAGER_IN, &id) || find_stager(staging, STAGER_OUT, &id) ||
        count_stagers(staging, STAGER_OUT) >= MOST_UPLOADS ||
        start_stager(worker, STAGER_OUT, &id, -1, &error))
        return;
    log_line("%s", error.text);
    staging->may_have_outputs = true;
    staging->next_scan_us = clock_steady_us() + SEND_AGAIN_US;
}

static void scan_for_outputs(struct worker *worker)
{
    struct staging *staging = &worker->staging;
    bool was_sending = staging->is_sending;

    staging->may_have_outputs = false;
    staging->is_sending = count_stagers(staging, STAGER_PATHS);
    folder_each(state_path(worker, STAGES_FOLDER).text, send_outputs_if_due, worker);
    worker->health.must_report |= staging->is_sending != was_sending;
}

/* Starts a stager that works on a whole folder of the state, unless that does not exist. */
static void start_maintenance(struct worker *worker, enum stager_command command,
                              const char *folder)
{
    struct error error;

    if (path_exists(state_path(worker, folder).text) &&
        !start_stager(worker, command, &(AttemptId)ATTEMPT_ID__INIT, -1, &error))
        log_line("%s", error.text);
}

void staging_start_due(struct worker *worker)
{
    struct staging *staging = &worker->staging;
    struct scratch_space *space = &staging->space;
    int64_t now_us = clock_steady_us();

    if (!staging->epoll_fd || worker->is_changing_grid)
        return;
    if (staging->may_have_outputs && now_us >= staging->next_scan_us)
        scan_for_outputs(worker);
    if ((now_us >= staging->next_tidy_us ||
         (staging->cache_has_grown && !count_stagers(staging, STAGER_IN))) &&
        !count_stagers(staging, STAGER_TIDY)) {
        staging->cache_has_grown = false;
        staging->next_tidy_us = now_us + TIDY_EVERY_US;
        start_maintenance(worker, STAGER_TIDY, CACHE_FOLDER);
    }
    scratch_space_check(space);
    if ((space->wants_eviction || (space->kept_bytes && is_ready_to_leave(worker))) &&
        !count_stagers(staging, STAGER_EVICT)) {
        scratch_space_reset_copies(space);
        start_maintenance(worker, STAGER_EVICT, DELIVERED_FOLDER);
    }
    if (now_us >= staging->next_retry_us && !count_stagers(staging, STAGER_RETRY)) {
        staging->next_retry_us = now_us + RETRY_EVERY_MINUTES * 60 * SECOND_US;
        start_maintenance(worker, STAGER_RETRY, KEPT_FOLDER);
    }
}

bool staging_is_empty(const struct staging *staging)
{
    return !staging->is_sending && !staging->space.kept_bytes &&
           !count_stagers(staging, STAGER_EVICT);
}
