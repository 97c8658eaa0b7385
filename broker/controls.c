#include "broker/controls.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/units.h"
#include "broker/books.h"
#include "broker/core/lending.h"
#include "broker/jobs.h"
#include "broker/members.h"
#include "proto/job_spec.h"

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
    default:
        return NULL;
    }
}

static bool may_control(struct broker *broker, struct session *session, const Control *control)
{
    bool moves = control->action == ACTION__ACTION_PRIORITIZE;

    if (!action_verb(control->action))
        session_refuse(&broker->sessions, session, "unknown action; upgrade the broker");
    else if (moves && session->principal->claim->role != ROLE__ROLE_OPERATOR)
        session_refuse(&broker->sessions, session,
                       "priorities are for operators only; --nice orders your own jobs");
    else if (moves && control->priority > 0 && !member_is_of_first_site(session->principal))
        session_refuse(&broker->sessions, session,
                       "only the first site's operators can move a job ahead of other sites'");
    else if (control->priority < -MOST_PRIORITY || control->priority > MOST_PRIORITY)
        session_refuse(&broker->sessions, session, "a priority must be from -%d to %d",
                       MOST_PRIORITY, MOST_PRIORITY);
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
        books_note_action(broker, session, "gave the order to %s", what);
    else
        log_line("%s: %s", session->label, what);
}

/* A site keeps control of its nodes, so its operators can end what borrowers run there. */
static bool find_borrowed(const struct broker *broker, const Principal *caller,
                          const Control *control, struct job_range *range)
{
    const struct job *job =
        control->job && !control->job->has_index ? core_job(&broker->core, control->job->id) : NULL;

    if (control->action != ACTION__ACTION_CANCEL || caller->claim->role != ROLE__ROLE_OPERATOR ||
        !job || !job->run || !run_is_borrowed(job->run) ||
        strcmp(job->run->node->site->name, caller->site) != 0)
        return false;
    *range = (struct job_range){job->id, 1, job->submission->user->id};
    return true;
}

void handle_control(struct broker *broker, struct session *session, const Message *message)
{
    Action action = message->control->action;
    const char *verb = action_verb(action), *warning = "";
    uint64_t changed = 0, unstarted = 0;
    struct job_range range;

    if (!may_control(broker, session, message->control) ||
        (!find_borrowed(broker, session->principal, message->control, &range) &&
         !jobs_resolve(broker, session, message->control->job, verb, &range)))
        return;
    for (uint64_t id = range.first; id < range.first + range.count; id++) {
        struct job *job = core_job(&broker->core, id);

        unstarted += job && !job->run;
        if (action == ACTION__ACTION_CANCEL && job && job->run && !job->run->node->reachable)
            warning = arena_printf(&broker->arena,
                                   "node %s is unreachable; job %" PRIu64 " stops when it is back",
                                   job->run->node->name, id);
        if (action == ACTION__ACTION_PRIORITIZE)
            changed += job && core_prioritize(&broker->core, job, message->control->priority);
        else
            changed += job && core_control(&broker->core, job, action,
                                           member_name(session->principal), broker->now_us);
    }
    session_charge_rows(session, range.count - changed);
    if (action != ACTION__ACTION_CANCEL && !unstarted) {
        session_refuse(&broker->sessions, session,
                       "job %" PRIu64 " has started or ended, so there is nothing to %s",
                       range.first, verb);
        return;
    }
    if (changed)
        note_control(broker, session, message->control, range, changed);
    else
        warning = arena_printf(&broker->arena, "job %" PRIu64 " %s", range.first,
                               action == ACTION__ACTION_CANCEL    ? "has already ended"
                               : action == ACTION__ACTION_HOLD    ? "is already held"
                               : action == ACTION__ACTION_RELEASE ? "is not held"
                                                                  : "has that priority already");
    session_done(&broker->sessions, session, changed, warning);
}
