#include "worker/attempts.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "worker/attempt_state.h"
#include "worker/launch.h"

struct attempt {
    AttemptId id;
    enum attempt_state state;
    struct buffer order; /* until it is launched */
    bool put_off;
    struct supervisor *supervisor;
    /* Once it has ended: */
    Ending ending;
    int32_t exit_code;
    int64_t ended_us;
    char *reason;
    bool has_log;
    uint64_t log_bytes[STREAM_COUNT];
    struct attempt *prev, *next;
};

static struct attempt *attempt_add(struct worker *worker, const AttemptId *id,
                                   enum attempt_state state)
{
    struct attempt *attempt = xcalloc(1, sizeof(*attempt));

    attempt_id__init(&attempt->id);
    attempt->id.job_id = id->job_id;
    attempt->id.attempt = id->attempt;
    attempt->state = state;
    attempt->exit_code = -1;
    DL_APPEND(worker->attempts, attempt);
    return attempt;
}

static void attempt_remove(struct worker *worker, struct attempt *attempt)
{
    DL_DELETE(worker->attempts, attempt);
    buffer_free(&attempt->order);
    free(attempt->reason);
    free(attempt);
}

/* A settled attempt is not found, since one that never started may be assigned again. */
static struct attempt *attempt_find(const struct worker *worker, const AttemptId *id)
{
    struct attempt *attempt;

    DL_FOREACH (id ? worker->attempts : NULL, attempt)
        if (attempt->id.job_id == id->job_id && attempt->id.attempt == id->attempt &&
            attempt->state != ATTEMPT_SETTLED)
            return attempt;
    return NULL;
}

static void report(struct worker *worker, struct attempt *attempt)
{
    Outcome outcome = OUTCOME__INIT;
    struct arena arena = {0};

    outcome.id = &attempt->id;
    outcome.ending = attempt->ending;
    outcome.exited = attempt->exit_code >= 0;
    outcome.exit_code = (uint32_t)MAX(attempt->exit_code, 0);
    outcome.reason = attempt->reason;
    outcome.age_us = clock_wall_us() - attempt->ended_us;
    if (attempt->has_log) {
        outcome.n_tails = STREAM_COUNT;
        outcome.tails = logs_tails(&worker->logs, &arena, attempt->id.job_id);
    }
    for (size_t i = 0; i < outcome.n_tails; i++)
        attempt->log_bytes[i] = outcome.tails[i]->offset + outcome.tails[i]->data.len;
    /* Otherwise it goes out on the next connection. */
    if (worker->link.state == LINK_UP)
        link_send(&worker->link, MESSAGE_OF(OUTCOME, outcome, &outcome));
    arena_free(&arena);
}

static void end(struct worker *worker, struct attempt *attempt, Ending ending, const char *reason)
{
    if (attempt_step(&attempt->state, EVENT_ENDED) != DO_REPORT)
        return;
    attempt->ending = ending;
    attempt->reason = xstrdup(reason);
    text_repair(attempt->reason);
    if (!attempt->ended_us)
        attempt->ended_us = clock_wall_us();
    if (ending != ENDING__ENDING_EXITED)
        log_line("job %" PRIu64 ": %s", attempt->id.job_id, reason);
    logs_drop_followers(&worker->logs, attempt->id.job_id);
    report(worker, attempt);
}

enum news_age {
    JUST_NOW,
    SINCE_LAST_RUN,
    BEFORE_REBOOT
};

/* Its supervisor has finished with it, or is gone. */
static void end_as_reported(struct worker *worker, struct attempt *attempt, enum news_age age)
{
    static const Ending endings[] = {[SLOT_EXITED] = ENDING__ENDING_EXITED,
                                     [SLOT_STOPPED] = ENDING__ENDING_STOPPED,
                                     [SLOT_TIMED_OUT] = ENDING__ENDING_TIMED_OUT,
                                     [SLOT_LAUNCH_FAILED] = ENDING__ENDING_LAUNCH_FAILED,
                                     [SLOT_INTERRUPTED] = ENDING__ENDING_LOST};
    const struct supervisor *supervisor = attempt->supervisor;
    struct slot_report slot = supervisor ? supervisor_report(supervisor) : (struct slot_report){0};
    bool ordered_by_us = supervisor && !supervisor->adopted;

    attempt->has_log = slot.has_log || slot.phase == SLOT_STARTED;
    if (slot.phase < ARRAY_LEN(endings) && endings[slot.phase]) {
        attempt->exit_code = slot.exit_code;
        attempt->ended_us = slot.ended_wall_us;
        end(worker, attempt, endings[slot.phase], slot.reason);
    } else if (age == BEFORE_REBOOT) {
        end(worker, attempt, ENDING__ENDING_LOST, "its node restarted");
    } else if (slot.phase == SLOT_EMPTY && !ordered_by_us) {
        end(worker, attempt, ENDING__ENDING_NOT_STARTED, "the worker stopped before starting it");
    } else {
        /* Later than this, the pid could be another process's. */
        if (age == JUST_NOW && slot.job_pid > 0)
            kill(-slot.job_pid, SIGKILL);
        end(worker, attempt, ENDING__ENDING_LOST, "its supervisor was killed");
    }
}

static void recover_one(void *context, const AttemptId *id, const char *boot_id)
{
    struct worker *worker = context;
    struct attempt *attempt = attempt_add(worker, id, ATTEMPT_RUNNING);

    attempt->supervisor = supervisors_find(&worker->supervisors, id);
    if (attempt->supervisor)
        attempt->supervisor->attempt = attempt;
    if (!attempt->supervisor || attempt->supervisor->watch_fd < 0)
        end_as_reported(worker, attempt,
                        strcmp(boot_id, worker->boot_id.text) == 0 ? SINCE_LAST_RUN
                                                                   : BEFORE_REBOOT);
}

void attempts_recover(struct worker *worker)
{
    ledger_each(worker->ledger, recover_one, worker);
}

void attempts_free(struct worker *worker)
{
    while (worker->attempts)
        attempt_remove(worker, worker->attempts);
}

static Ending prepare(struct worker *worker, struct arena *arena, const Assignment *assignment,
                      struct attempt *attempt, struct error *error)
{
    struct path log = logs_path(&worker->logs, assignment->id->job_id);
    struct launch_site site = {worker->member.identity.holder->name, &worker->inventory, log.text};
    struct admitted job;
    Ending refusal = admission_check(&worker->admission, arena, assignment, &job, error);

    if (refusal)
        return refusal;
    if (!launch_order(&attempt->order, arena, assignment, &job, &site)) {
        error_set(error, "node %s no longer has the GPU that it was given", site.node);
        return ENDING__ENDING_NOT_STARTED;
    }
    if (!ledger_take(worker->ledger, assignment, job.spec->max_attempts, worker->boot_id.text)) {
        error_set(error, "node %s refused the job: it has run there already", site.node);
        return ENDING__ENDING_LOST;
    }
    return ENDING__ENDING_NONE;
}

void attempts_assign(struct worker *worker, const Assignment *assignment)
{
    struct arena arena = {0};
    struct error error;

    if (!assignment->id || !assignment->id->job_id || attempt_find(worker, assignment->id))
        return;

    struct attempt *attempt = attempt_add(worker, assignment->id, ATTEMPT_ACCEPTED);
    Ending refusal = prepare(worker, &arena, assignment, attempt, &error);

    if (refusal)
        end(worker, attempt, refusal, error.text);
    arena_free(&arena);
}

void attempts_stop(struct worker *worker, const Stop *stop)
{
    struct attempt *attempt = attempt_find(worker, stop->id);
    enum attempt_action action =
        attempt ? attempt_step(&attempt->state, EVENT_STOP_ASKED) : DO_NOTHING;

    if (action == DO_SIGNAL)
        supervisor_stop(attempt->supervisor, stop->reason);
    else if (action == DO_CALL_OFF)
        end(worker, attempt, ENDING__ENDING_STOPPED, stop->reason);
}

void attempts_acknowledge(struct worker *worker, const AttemptId *id)
{
    struct attempt *attempt = attempt_find(worker, id);

    if (attempt && attempt_step(&attempt->state, EVENT_ACKNOWLEDGED) == DO_STRIKE)
        ledger_strike(worker->ledger, id, attempt->ending != ENDING__ENDING_NOT_STARTED);
}

void attempts_hear_supervisors(struct worker *worker)
{
    for (struct supervisor *supervisor;
         (supervisor = supervisors_next_event(&worker->supervisors));) {
        if (supervisor->attempt)
            end_as_reported(worker, supervisor->attempt, JUST_NOW);
        else
            supervisors_release(&worker->supervisors, supervisor);
    }
}

void attempts_register(struct worker *worker)
{
    Registration registration = REGISTRATION__INIT;
    VEC(AttemptId *) held = {0};
    struct attempt *attempt;

    DL_FOREACH (worker->attempts, attempt)
        if (attempt->state != ATTEMPT_SETTLED)
            VEC_PUSH(held, &attempt->id);
    registration.inventory = &worker->inventory;
    registration.instance = worker->instance;
    registration.attempts = held.items;
    registration.n_attempts = held.len;
    link_send(&worker->link, MESSAGE_OF(REGISTRATION, registration, &registration));
    VEC_FREE(held);
    DL_FOREACH (worker->attempts, attempt)
        if (attempt_step(&attempt->state, EVENT_RECONNECTED) == DO_REPORT)
            report(worker, attempt);
}

static void launch(struct worker *worker, struct attempt *attempt)
{
    struct error error;

    attempt->supervisor = supervisors_launch(&worker->supervisors, &attempt->order, &error);
    if (attempt->supervisor) {
        attempt->supervisor->attempt = attempt;
        buffer_free(&attempt->order);
        return;
    }
    /* It keeps its place here. Failing it would draw in the next job, and so the whole queue. */
    attempt_step(&attempt->state, EVENT_NO_SUPERVISOR);
    if (!attempt->put_off)
        log_line("job %" PRIu64 " waits: %s", attempt->id.job_id, error.text);
    attempt->put_off = true;
}

static void release(struct worker *worker, struct attempt *attempt)
{
    logs_drop_if_short(&worker->logs, attempt->id.job_id, attempt->log_bytes);
    if (attempt->supervisor)
        supervisors_release(&worker->supervisors, attempt->supervisor);
    attempt_remove(worker, attempt);
}

void attempts_commit(struct worker *worker)
{
    struct attempt *attempt, *next;

    store_commit(worker->ledger);
    /* Oldest first, so that new jobs find the supervisors that settled ones give up. */
    DL_FOREACH_SAFE (worker->attempts, attempt, next) {
        enum attempt_action action = attempt_step(&attempt->state, EVENT_COMMITTED);

        if (action == DO_LAUNCH)
            launch(worker, attempt);
        else if (action == DO_RELEASE)
            release(worker, attempt);
    }
}
