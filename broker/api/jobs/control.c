/* Cancelling, holding, releasing, prioritizing and signalling jobs. */
#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "broker/api/handlers.h"
#include "broker/api/job_access.h"
#include "broker/db/members.h"
#include "broker/service/ledger.h"
#include "proto/model/job_spec.h"

static const char *action_verb(Action action)
{
    switch (action) {
    case ACTION__ACTION_CANCEL:
        return "cancel";
    case ACTION__ACTION_HOLD:
        return "hold";
    case ACTION__ACTION_RELEASE:
        return "release";
    case ACTION__ACTION_PRIORITIZE:
        return "move";
    case ACTION__ACTION_SIGNAL:
        return "signal";
    default:
        return NULL;
    }
}

static bool may_control(const struct request *request, const Control *control)
{
    bool moves = control->action == ACTION__ACTION_PRIORITIZE;

    if (!action_verb(control->action))
        refuse(request, "unknown action; upgrade the broker");
    else if (moves && request->session->principal->claim->role != ROLE__ROLE_OPERATOR)
        refuse(request, "priorities are for operators only; --nice orders your own jobs");
    else if (moves && control->priority > 0 &&
             !member_is_of_first_site(request->session->principal))
        refuse(request, "only the first site's operators can move a job ahead of other sites'");
    else if (control->priority < -MOST_PRIORITY || control->priority > MOST_PRIORITY)
        refuse(request, "a priority must be from -%d to %d", MOST_PRIORITY, MOST_PRIORITY);
    else if (control->action == ACTION__ACTION_SIGNAL &&
             (!control->signal || control->signal >= NSIG ||
              (unsigned)control->scope > SIGNAL_SCOPE__SIGNAL_SCOPE_ALL))
        refuse(request, "there is no such signal");
    else
        return true;
    return false;
}

static void note_control(struct broker *broker, const struct session *session,
                         const Control *control, struct job_range range, uint64_t changed)
{
    bool moves = control->action == ACTION__ACTION_PRIORITIZE;
    const char *what = arena_printf(
        &broker->arena, "%s %" PRIu64 " job%s from %" PRIu64 "%s", action_verb(control->action),
        changed, plural(changed), range.first,
        moves ? arena_printf(&broker->arena, " to priority %d", control->priority) : "");

    if (moves || range.owner_id != session->principal->id)
        ledger_note_action(broker, session, "gave the order to %s", what);
    else
        log_line("%s: %s", session->label, what);
}

/*
 * A site's operators may cancel a job that another site's user runs on their nodes. Returns whether
 * this is such a case, and then sets `range`.
 */
static bool find_borrowed(const struct core *core, const Principal *caller, const Control *control,
                          struct job_range *range)
{
    const struct job *job =
        control->job && !control->job->has_index ? core_job(core, control->job->id) : NULL;

    if (control->action != ACTION__ACTION_CANCEL || caller->claim->role != ROLE__ROLE_OPERATOR ||
        !job || !job->run || !run_is_borrowed(job->run) ||
        strcmp(job->run->node->site->name, caller->site) != 0)
        return false;
    *range = (struct job_range){job->id, 1, job->submission->user->id};
    return true;
}

/* A signal is not saved, so a node that is unreachable never gets it. */
static bool send_signal(struct sessions *sessions, const struct job *job, const Control *control)
{
    struct session *worker = job->run ? session_of_node(sessions, job->run->node->id) : NULL;
    JobSignal signal = JOB_SIGNAL__INIT;

    if (!worker)
        return false;

    AttemptId id = attempt_id_of(job->id, job->run->record);

    signal.id = &id;
    signal.number = control->signal;
    signal.scope = control->scope;
    session_send(sessions, worker, MESSAGE_OF(SIGNAL, signal, &signal));
    return true;
}

static bool act(struct broker *broker, const struct session *session, struct job *job,
                const Control *control)
{
    switch (control->action) {
    case ACTION__ACTION_PRIORITIZE:
        return core_prioritize(broker->core, job, control->priority);
    case ACTION__ACTION_SIGNAL:
        return send_signal(&broker->sessions, job, control);
    default:
        return core_control(broker->core, job, control->action, member_name(session->principal),
                            broker->now_us);
    }
}

static const char *why_unchanged(Action action)
{
    switch (action) {
    case ACTION__ACTION_CANCEL:
        return "has already ended";
    case ACTION__ACTION_HOLD:
        return "is already held";
    case ACTION__ACTION_RELEASE:
        return "is not held";
    case ACTION__ACTION_SIGNAL:
        return "is not running on a reachable node, so it got no signal";
    default:
        return "has that priority already";
    }
}

void handle_control(const struct request *request)
{
    const Control *control = request->message->control;
    struct broker *broker = request->broker;
    struct session *session = request->session;
    Action action = control->action;
    const char *verb = action_verb(action), *warning = "";
    uint64_t changed = 0, unstarted = 0;
    struct job_range range;

    if (!may_control(request, control) ||
        (!find_borrowed(broker->core, session->principal, control, &range) &&
         !jobs_resolve(request, control->job, verb, &range)) ||
        !jobs_check_sites(request, range))
        return;
    for (uint64_t id = range.first; id < range.first + range.count; id++) {
        struct job *job = core_job(broker->core, id);

        unstarted += job && !job->run;
        if (action == ACTION__ACTION_CANCEL && job && job->run && !job->run->node->reachable)
            warning = arena_printf(request->arena,
                                   "node %s is unreachable; job %" PRIu64 " stops when it is back",
                                   name_for(broker, session->principal, job->run->node->name), id);
        changed += job && act(broker, session, job, control);
    }
    session_charge_rows(session, range.count - changed);
    if (action != ACTION__ACTION_CANCEL && action != ACTION__ACTION_SIGNAL && !unstarted &&
        !changed) {
        refuse(request, "job %" PRIu64 " has started or ended, so there is nothing to %s",
               range.first, verb);
        return;
    }
    if (changed)
        note_control(broker, session, control, range, changed);
    else
        warning =
            arena_printf(request->arena, "job %" PRIu64 " %s", range.first, why_unchanged(action));
    reply_done(request, changed, warning);
}

/*
 * Releases the caller's jobs that come from a backup, or for an operator those of their whole site.
 */
void handle_release_restored(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Principal *caller = session->principal;
    bool is_operator = caller->claim->role == ROLE__ROLE_OPERATOR;
    uint64_t released = 0, seen = 0;

    for (struct job *job = core_job_from(broker->core, 0);
         job && job->id < core_totals(broker->core).first_job_id;
         job = core_job_after(broker->core, job)) {
        seen++;
        if (job->submission->user->id == caller->id ||
            (is_operator && strcmp(job->request->reach->origin, caller->site) == 0))
            released += core_release_restored(broker->core, job);
    }
    session_charge_rows(session, seen / REQUEST_ROWS);
    if (released && is_operator)
        ledger_note_action(broker, session, "released %" PRIu64 " job%s from a backup", released,
                           plural(released));
    else if (released)
        log_line("%s: release %" PRIu64 " job%s from a backup", session->label, released,
                 plural(released));
    reply_done(request, released, "");
}
