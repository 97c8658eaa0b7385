#include "broker/service/account_checks.h"

#include <utlist.h>

#include "base/clock.h"
#include "broker/db/members.h"

/* A listing waits no longer than this for a worker that is slow to answer. */
#define ANSWER_WAIT_US SECOND_US
/*
 * How long an answer is trusted. "No account" is trusted for less time, since someone is probably
 * making the account.
 */
#define MISSING_VALID_US (2 * SECOND_US)
#define ANSWER_VALID_US (60 * SECOND_US)
struct account_check {
    uint32_t user_id;
    int64_t asked_us; /* a steady time */
    bool is_answered, is_missing;
    bool is_due;      /* ask again, however recent the last answer is */
    bool has_had_job; /* the user has had a job on the node during this session */
    struct account_check *next;
};

static struct account_check *check_of(const struct session *worker, uint32_t user_id)
{
    struct account_check *check;

    LL_SEARCH_SCALAR(worker->worker.account_checks, check, user_id, user_id);
    return check;
}

static struct account_check *ensure_check(struct session *worker, uint32_t user_id)
{
    struct account_check *check = check_of(worker, user_id);

    if (!check) {
        check = arena_alloc(&worker->arena, sizeof(*check));
        *check = (struct account_check){user_id, .is_due = true};
        LL_PREPEND(worker->worker.account_checks, check);
    }
    return check;
}

void account_checks_note_job(struct session *worker, uint32_t user_id)
{
    struct account_check *own =
        worker->worker.may_lack_accounts ? ensure_check(worker, user_id) : NULL;
    struct account_check *each;

    if (!own || own->has_had_job)
        return;
    own->has_had_job = true;
    for (each = worker->worker.account_checks; each; each = each->next)
        each->is_due |= !each->has_had_job;
}

/*
 * Asks the worker unless a recent answer is still trusted. Returns whether to wait for an answer.
 */
static bool ask_if_due(struct broker *broker, struct session *worker, const Principal *person)
{
    struct account_check *check = ensure_check(worker, person->id);
    AccountCheck question = ACCOUNT_CHECK__INIT;
    int64_t now_us = clock_steady_us();

    if (!check->is_due &&
        now_us - check->asked_us <
            (check->is_missing && check->is_answered ? MISSING_VALID_US : ANSWER_VALID_US))
        return !check->is_answered && now_us - check->asked_us < ANSWER_WAIT_US;
    question.user_id = person->id;
    check->asked_us = now_us;
    check->is_answered = check->is_due = false;
    question.user = member_by_id(broker->store, &broker->arena, person->id)->certificate;
    session_send(&broker->sessions, worker, MESSAGE_OF(CHECK_ACCOUNT, check_account, &question));
    return true;
}

/*
 * A worker that was restarted with an account for everyone is not asked again, so its earlier "no
 * account" must be withdrawn here.
 */
static void forget_outdated_answers(struct broker *broker, uint32_t user_id)
{
    const struct user *user = core_user(broker->core, user_id);

    for (size_t i = user->exclusions.len; i-- > 0;) {
        uint32_t node_id = user->exclusions.items[i].node_id;
        const struct session *worker = session_of_node(&broker->sessions, node_id);

        if (user->exclusions.items[i].has_no_account && worker && !worker->worker.may_lack_accounts)
            core_node_has_account(broker->core, node_id, user_id, true, broker->now_us);
    }
}

/*
 * Returns whether to wait for an answer from this worker, which may be NULL. A worker is never told
 * of a user to whom its node is not lent.
 */
static bool awaits(struct broker *broker, struct session *worker, const Principal *person)
{
    return worker && worker->worker.may_lack_accounts &&
           core_node_may_serve(broker->core, worker->principal->id, person->id, person->claim->name,
                               person->site) &&
           ask_if_due(broker, worker, person);
}

bool account_checks_ask_all(struct broker *broker, const Principal *person)
{
    bool is_waiting = false;

    forget_outdated_answers(broker, person->id);
    for (struct session *each = broker->sessions.by_node; each; each = each->worker.by_node.next)
        is_waiting |= awaits(broker, each, person);
    return !is_waiting;
}

bool account_checks_ask_about_gpus(struct broker *broker, const Principal *person,
                                   const struct node_gpu *gpus, size_t count)
{
    bool is_waiting = false;

    forget_outdated_answers(broker, person->id);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || gpus[i].node_id != gpus[i - 1].node_id)
            is_waiting |=
                awaits(broker, session_of_node(&broker->sessions, gpus[i].node_id), person);
    return !is_waiting;
}

void account_checks_take_answer(struct broker *broker, struct session *worker,
                                const AccountCheck *answer)
{
    struct account_check *check = check_of(worker, answer->user_id);

    if (!check || check->is_answered)
        return;
    check->is_answered = true;
    check->is_missing = !answer->has_account;
    core_node_has_account(broker->core, worker->principal->id, answer->user_id, answer->has_account,
                          broker->now_us);
}
