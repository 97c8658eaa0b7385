#include "worker/attempt/staging.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <utlist.h>

#include "base/log.h"
#include "base/os/spawn.h"
#include "base/parse/units.h"
#include "proto/files/paths_request.h"
#include "worker/attempt/attempt.h"
#include "worker/attempt/health.h"
#include "worker/attempt/stage_request.h"
#include "worker/exec/launch_spec.h"
#include "worker/ipc/stager.h"

#define CHORES_AGAIN_US (30 * SECOND_US)
#define TIDY_EVERY_US HOUR_US
enum {
    MOST_OUTBOUND = 4,
    CACHE_PARTS_OF_DISK = 10
};

enum verb {
    VERB_IN,
    VERB_OUT,
    VERB_PATHS,
    VERB_TIDY,
    VERB_RETRY,
    VERB_EVICT
};

struct stager {
    enum verb verb;
    AttemptId id;
    int fd, pidfd;
    struct stage_report report; /* the last */
    struct stager *prev, *next;
};

static struct path below_state(const struct worker *worker, const char *folder)
{
    return path_format("%s/%s", worker->state.text, folder);
}

static void add_sample(void *context, const char *name)
{
    struct stages *stages = context;

    if (stages->cached.len < NODE_MOST_CACHED)
        VEC_PUSH(stages->cached, strtoull(name, NULL, 16));
}

static void read_samples(struct worker *worker)
{
    struct stages *stages = &worker->stages;

    stages->cached.len = 0;
    folder_each(below_state(worker, SAMPLES_FOLDER).text, add_sample, stages);
    if (stages->cached.len)
        qsort(stages->cached.items, stages->cached.len, sizeof(uint64_t), compare_u64);
    worker->health.has_news = true;
}

bool stages_open(struct worker *worker, struct error *error)
{
    struct stages *stages = &worker->stages;

    if (!stages->cache_mib)
        stages->cache_mib =
            disk_space_at(worker->state.text).total_bytes / CACHE_PARTS_OF_DISK / MIB_BYTES;
    stages->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    stages->has_chores = true;
    stages->room.state = worker->state.text;
    stages->room.scratch_disk = path_format("%s", stages->scratch);
    dirname(stages->room.scratch_disk.text);
    stage_room_check(&stages->room);
    read_samples(worker);
    return program_find("gpool-stager", &stages->program, error);
}

static void stager_free(struct stages *stages, struct stager *stager)
{
    DL_DELETE(stages->all, stager);
    epoll_ctl(stages->epoll_fd, EPOLL_CTL_DEL, stager->fd, NULL);
    close(stager->fd);
    close_once(&stager->pidfd);
    free(stager);
}

static void stager_kill(const struct stager *stager)
{
    syscall(SYS_pidfd_send_signal, stager->pidfd, SIGKILL, NULL, 0);
}

void stages_close(struct stages *stages)
{
    struct stager *each, *next;

    DL_FOREACH_SAFE (stages->all, each, next) {
        stager_kill(each);
        stager_free(stages, each);
    }
    VEC_FREE(stages->cached);
    if (stages->scratch)
        rmdir(stages->scratch);
}

static bool is_leaving(const struct worker *worker)
{
    return worker->shutdown_plan.closed_us && !worker->attempts && !worker->stages.is_sending;
}

static bool start(struct worker *worker, enum verb verb, const AttemptId *id, int input,
                  struct error *error)
{
    static char *const verbs[] = {"in", "out", "paths", "tidy", "retry", "evict"};
    struct stages *stages = &worker->stages;
    struct stage_name argument = stage_name_of(id);
    int ends[2];

    if (verb == VERB_TIDY)
        snprintf(argument.text, sizeof(argument.text), "%" PRIu64,
                 stages->room.cache_is_short ? 0 : stages->cache_mib);
    if (verb == VERB_EVICT)
        argument = is_leaving(worker) ? (struct stage_name){"all"} : (struct stage_name){"due"};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(error, "cannot make a pipe: %s", strerror(errno));

    pid_t pid = program_start(
        (char *[]){stages->program.text, verbs[verb], worker->state.text, argument.text, NULL},
        (int[]){input, ends[1], STDERR_FILENO}, 3, error);

    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return false;
    }

    struct stager *stager = xcalloc(1, sizeof(*stager));

    *stager =
        (struct stager){verb, attempt_id_copy(id), ends[0], (int)syscall(SYS_pidfd_open, pid, 0)};
    epoll_ctl(stages->epoll_fd, EPOLL_CTL_ADD, stager->fd,
              &(struct epoll_event){EPOLLIN, {stager}});
    DL_APPEND(stages->all, stager);
    return true;
}

static bool start_with_order(struct worker *worker, enum verb verb, const AttemptId *id,
                             const void *order, struct error *error)
{
    struct buffer packed = {0};

    codec_append(&packed, order);

    int input = memory_file(packed.data, packed.len, error);
    bool started = input >= 0 && start(worker, verb, id, input, error);

    close_once(&input);
    buffer_free(&packed);
    return started;
}

bool stages_bring(struct worker *worker, const StageRequest *order, struct error *error)
{
    bool started = start_with_order(worker, VERB_IN, order->id, order, error);

    if (!started)
        health_note_launch_fault(worker, error->text);
    return started;
}

static struct stager *stager_of(const struct stages *stages, enum verb verb, const AttemptId *id)
{
    struct stager *each;

    DL_FOREACH (stages->all, each)
        if (each->verb == verb && attempt_id_equal(&each->id, id))
            return each;
    return NULL;
}

static size_t count_stagers(const struct stages *stages, enum verb verb)
{
    const struct stager *each;
    size_t count = 0;

    DL_FOREACH (stages->all, each)
        count += each->verb == verb;
    return count;
}

/* A request that comes at a busy moment is dropped, since its client repeats it. */
void stages_send_paths(struct worker *worker, const SendPaths *order)
{
    struct stages *stages = &worker->stages;
    struct arena arena = {0};
    const PathsRequest *request =
        order->id
            ? paths_request_open(&arena, order->request,
                                 worker->member.membership->grid->broker_key, order->id->job_id)
            : NULL;
    struct error error;

    if (!request || kept_site_policy_revokes(&worker->verifier.site_policy, request->user_key))
        log_line("refused a request for files, which no valid key has signed");
    else if (stages->epoll_fd && !stager_of(stages, VERB_PATHS, order->id) &&
             count_stagers(stages, VERB_PATHS) < MOST_OUTBOUND &&
             !start_with_order(worker, VERB_PATHS, order->id, order, &error))
        log_line("%s", error.text);
    stages->has_chores = true;
    arena_free(&arena);
}

void stages_call_off(struct worker *worker, const AttemptId *id)
{
    const struct stager *stager = stager_of(&worker->stages, VERB_IN, id);

    if (stager)
        stager_kill(stager);
}

static void conclude_staging(struct worker *worker, struct attempt *attempt,
                             struct stage_report *report)
{
    const char *node = worker->member.identity.holder->name;

    report->reason[sizeof(report->reason) - 1] = '\0';
    if (report->result == STAGE_IN_COPY) {
        launch_use_copy(&attempt->launch_spec);
        attempt->record->note_path.len = 0;
    }
    if (report->result == STAGE_IN_COPY || report->result == STAGE_IN_PLACE) {
        attempt_check_gpus(worker, attempt);
        return;
    }
    if (report->result == STAGE_IN_PROGRESS) {
        attempt_explain(attempt, END_REASON__END_REASON_NOT_STARTED,
                        "the program that brings a job's files ended early; see the worker's log");
        health_note_launch_fault(worker, attempt->reason);
    } else {
        attempt_explain(attempt,
                        report->result == STAGE_NO_ROOM ? END_REASON__END_REASON_NO_ROOM
                                                        : END_REASON__END_REASON_LAUNCH_FAILED,
                        "cannot bring its files to node %s: %s", node, report->reason);
    }
    if (report->result == STAGE_NO_ROOM) {
        stage_room_note_failure(&worker->stages.room);
        worker->stages.cache_has_grown |= worker->stages.room.cache_is_short;
    }
    attempt_end(worker, attempt);
}

static void hear(struct worker *worker, struct stager *stager)
{
    struct stages *stages = &worker->stages;
    struct attempt *attempt = stager->verb == VERB_IN ? attempt_find(worker, &stager->id) : NULL;

    if (read(stager->fd, &stager->report, sizeof(stager->report)) > 0) {
        if (attempt)
            attempt->staged_percent = stager->report.percent;
        return;
    }
    if (stager->report.bytes_per_s)
        stages->bytes_per_s = stager->report.bytes_per_s;
    stages->cache_has_grown |= stager->report.moved_bytes > 0;
    stages->has_chores = true;
    stage_room_count(&stages->room, &stager->report);
    /* It may have delivered copies, which the next eviction then counts. */
    if (stager->verb == VERB_RETRY)
        stages->room.keep_until_us = 0;
    if (stager->verb == VERB_OUT && stage_request_exists(worker, &stager->id))
        stages->chores_us = clock_steady_us() + CHORES_AGAIN_US;
    if (stager->verb == VERB_IN || stager->verb == VERB_TIDY)
        read_samples(worker);
    if (attempt && attempt->state == ATTEMPT_STAGING)
        conclude_staging(worker, attempt, &stager->report);
    stager_free(stages, stager);
}

/* An order whose attempt is no longer held has had its outcome acknowledged. */
static void start_chore(void *context, const char *name)
{
    struct worker *worker = context;
    AttemptId id = ATTEMPT_ID__INIT;
    struct error error;

    if (!stage_name_parse(name, &id) || attempt_find(worker, &id))
        return;
    worker->stages.is_sending = true;
    if (stager_of(&worker->stages, VERB_IN, &id) || stager_of(&worker->stages, VERB_OUT, &id) ||
        count_stagers(&worker->stages, VERB_OUT) >= MOST_OUTBOUND ||
        start(worker, VERB_OUT, &id, -1, &error))
        return;
    log_line("%s", error.text);
    worker->stages.has_chores = true;
    worker->stages.chores_us = clock_steady_us() + CHORES_AGAIN_US;
}

static void start_chores(struct worker *worker)
{
    struct stages *stages = &worker->stages;
    bool was_sending = stages->is_sending;

    stages->has_chores = false;
    stages->is_sending = count_stagers(stages, VERB_PATHS);
    folder_each(below_state(worker, STAGES_FOLDER).text, start_chore, worker);
    worker->health.has_news |= stages->is_sending != was_sending;
}

static void start_upkeep(struct worker *worker, enum verb verb, const char *folder)
{
    struct error error;

    if (path_exists(below_state(worker, folder).text) &&
        !start(worker, verb, &(AttemptId)ATTEMPT_ID__INIT, -1, &error))
        log_line("%s", error.text);
}

void stages_step(struct worker *worker)
{
    struct stages *stages = &worker->stages;
    int64_t now_us = clock_steady_us();
    struct epoll_event event;

    if (!stages->epoll_fd)
        return;
    while (stages->all && epoll_wait(stages->epoll_fd, &event, 1, 0) == 1)
        hear(worker, event.data.ptr);
    if (stages->has_chores && now_us >= stages->chores_us)
        start_chores(worker);
    if ((now_us >= stages->tidy_us ||
         (stages->cache_has_grown && !count_stagers(stages, VERB_IN))) &&
        !count_stagers(stages, VERB_TIDY)) {
        stages->cache_has_grown = false;
        stages->tidy_us = now_us + TIDY_EVERY_US;
        start_upkeep(worker, VERB_TIDY, CACHE_FOLDER);
    }
    stage_room_check(&stages->room);
    if ((stages->room.wants_eviction || (stages->room.kept_bytes && is_leaving(worker))) &&
        !count_stagers(stages, VERB_EVICT)) {
        stage_room_forget_count(&stages->room);
        start_upkeep(worker, VERB_EVICT, DELIVERED_FOLDER);
    }
    if (now_us >= stages->retry_us && !count_stagers(stages, VERB_RETRY)) {
        stages->retry_us = now_us + RETRY_EVERY_MINUTES * 60 * SECOND_US;
        start_upkeep(worker, VERB_RETRY, KEPT_FOLDER);
    }
}

bool stages_are_cleared(const struct stages *stages)
{
    return !stages->is_sending && !stages->room.kept_bytes && !count_stagers(stages, VERB_EVICT);
}
