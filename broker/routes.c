#include "broker/routes.h"

#include "base/clock.h"
#include "broker/api/handlers.h"
#include "broker/api/move/departure.h"
#include "broker/db/members.h"
#include "broker/service/effects.h"
#include "broker/service/job_credentials.h"

enum {
    INVITEE = 1 << 0, /* the holder of a token */
    USER = 1 << 1,
    OPERATOR = 1 << 2,
    UNREGISTERED_WORKER = 1 << 3, /* a worker that has not registered, or one of its helpers */
    WORKER = 1 << 4,
    FIRST_OPERATOR = 1 << 5, /* an operator of the first site */
    UNPROVEN_JOB = 1 << 6,   /* a job that has not shown its ticket */
    JOB = 1 << 7,            /* a job that acts for its user; see service/job_credentials.h */
    PERSON = USER | OPERATOR,
    ANYONE = INVITEE | PERSON | UNREGISTERED_WORKER | WORKER | UNPROVEN_JOB | JOB,
};

/* A message that is not in this table is refused. */
static const struct route_rule {
    unsigned senders;
    void (*handle)(const struct request *request);
    /* Says what the request does, for the refusal of a person or a job that may not send it. */
    const char *action;
    bool is_unlimited; /* the rate limit does not apply, since a delay would harm jobs */
} routes[] = {
    [MESSAGE__BODY_HELLO] = {ANYONE, handle_hello, .is_unlimited = true},
    [MESSAGE__BODY_HEARTBEAT] = {ANYONE, handle_heartbeat, .is_unlimited = true},
    [MESSAGE__BODY_GOODBYE] = {ANYONE, handle_goodbye, .is_unlimited = true},
    [MESSAGE__BODY_JOIN] = {INVITEE, handle_join},
    [MESSAGE__BODY_PRESENT_TICKET] = {UNPROVEN_JOB, handle_present_ticket, .is_unlimited = true},
    [MESSAGE__BODY_INVITE] = {OPERATOR, handle_invite, "inviting users and workers"},
    [MESSAGE__BODY_CONTROL_NODE] = {OPERATOR, handle_control_node,
                                    "draining, resuming or giving up a node"},
    [MESSAGE__BODY_INVITE_SITE] = {OPERATOR, handle_invite_site, "inviting a site"},
    [MESSAGE__BODY_SITE_POLICY] = {OPERATOR, handle_site_policy,
                                   "changing a site's loans or revoked keys"},
    [MESSAGE__BODY_DEPART] = {OPERATOR, handle_depart, "moving a site"},
    [MESSAGE__BODY_READ_EXPORT] = {OPERATOR, handle_read_export, "moving a site"},
    [MESSAGE__BODY_UNFETCHED_JOBS] = {OPERATOR, handle_unfetched_jobs, "moving a site"},
    [MESSAGE__BODY_ARRIVE] = {INVITEE, handle_arrive},
    [MESSAGE__BODY_ANNOUNCE_MOVE] = {OPERATOR, handle_announce_move, "moving a site"},
    [MESSAGE__BODY_ABSENT_MEMBERS] = {OPERATOR, handle_absent_members,
                                      "listing the members who have not followed a move"},
    [MESSAGE__BODY_READ_KEYS] = {INVITEE | PERSON | WORKER, handle_read_keys,
                                 "reading sealing keys"},
    [MESSAGE__BODY_CHANGE_KEYS] = {OPERATOR, handle_change_keys, "changing a site's sealing key"},
    [MESSAGE__BODY_GRANT_PAIR_KEYS] = {WORKER, handle_grant_pair_keys, .is_unlimited = true},
    [MESSAGE__BODY_FIND_MEMBERS] = {OPERATOR, handle_find_members, "revoking a member"},
    [MESSAGE__BODY_REVOKE_SITE] = {FIRST_OPERATOR, handle_revoke_site, "revoking a site"},
    [MESSAGE__BODY_SET_LOCAL_LOGIN] = {FIRST_OPERATOR, handle_set_local_login,
                                       "changing local login"},
    [MESSAGE__BODY_READ_BACKUP] = {FIRST_OPERATOR, handle_read_backup, "taking a backup"},
    [MESSAGE__BODY_RELOAD] = {OPERATOR, handle_reload, "reloading the rules"},
    [MESSAGE__BODY_LOAD_RULES] = {OPERATOR, handle_load_rules, "reloading the rules"},
    [MESSAGE__BODY_LIST_SITES] = {PERSON, handle_list_sites, "listing the sites"},
    [MESSAGE__BODY_FIND_SERVICE] = {PERSON, handle_find_service, "using a service"},
    [MESSAGE__BODY_TUNNEL_REQUEST] = {PERSON | JOB, handle_tunnel_request},
    [MESSAGE__BODY_TUNNEL_REPLY] = {UNREGISTERED_WORKER | WORKER, handle_tunnel_reply,
                                    .is_unlimited = true},
    [MESSAGE__BODY_OPEN_FILES] = {PERSON | UNREGISTERED_WORKER, handle_open_files,
                                  "sending or fetching files"},
    [MESSAGE__BODY_CREDIT] = {OPERATOR, handle_credit, "crediting an account"},
    [MESSAGE__BODY_CONFIRM_ENTRIES] = {OPERATOR, handle_confirm_entries, "confirming entries"},
    [MESSAGE__BODY_RESERVE] = {OPERATOR, handle_reserve, "making or cancelling a reservation"},
    [MESSAGE__BODY_LIST_RESERVATIONS] = {PERSON, handle_list_reservations,
                                         "listing the reservations"},
    [MESSAGE__BODY_READ_LEDGER] = {PERSON, handle_read_ledger, "reading balances or the ledger"},
    [MESSAGE__BODY_READ_USAGE] = {PERSON, handle_read_usage, "reading usage"},
    [MESSAGE__BODY_ASK_QUOTE] = {PERSON | JOB, handle_ask_quote},
    [MESSAGE__BODY_READ_RULES] = {PERSON | JOB, handle_read_rules},
    [MESSAGE__BODY_WHY] = {PERSON | JOB, handle_why},
    [MESSAGE__BODY_SUBMIT] = {PERSON | JOB, handle_submit},
    [MESSAGE__BODY_LIST_JOBS] = {PERSON | JOB, handle_list_jobs},
    [MESSAGE__BODY_SHOW] = {PERSON | JOB, handle_show},
    [MESSAGE__BODY_CONTROL] = {PERSON | JOB, handle_control},
    [MESSAGE__BODY_RELEASE_RESTORED] = {PERSON, handle_release_restored, "releasing restored jobs"},
    [MESSAGE__BODY_REQUEUE] = {PERSON | JOB, handle_requeue},
    [MESSAGE__BODY_WAIT] = {PERSON | JOB, handle_wait},
    [MESSAGE__BODY_SEEN] = {PERSON | JOB, handle_seen},
    [MESSAGE__BODY_READ_ENDINGS] = {PERSON | JOB, handle_read_endings},
    [MESSAGE__BODY_READ_LOG] = {PERSON | JOB, handle_read_log},
    [MESSAGE__BODY_LIST_NODES] = {PERSON | JOB, handle_list_nodes},
    [MESSAGE__BODY_LIST_GPUS] = {PERSON | JOB, handle_list_gpus},
    [MESSAGE__BODY_LIST_USERS] = {PERSON | JOB, handle_list_users},
    [MESSAGE__BODY_WATCH] = {PERSON, handle_watch, "watching the grid"},
    [MESSAGE__BODY_READ_QUEUE_SNAPSHOT] = {PERSON | JOB, handle_read_queue_snapshot},
    [MESSAGE__BODY_SUMMARIZE] = {PERSON | JOB, handle_summarize},
    [MESSAGE__BODY_REGISTRATION] = {UNREGISTERED_WORKER | WORKER, handle_registration},
    [MESSAGE__BODY_RECONCILE] = {UNREGISTERED_WORKER, handle_reconcile, .is_unlimited = true},
    [MESSAGE__BODY_REPORT] = {WORKER, handle_report, .is_unlimited = true},
    [MESSAGE__BODY_CHECK_ACCOUNT] = {WORKER, handle_check_account, .is_unlimited = true},
    [MESSAGE__BODY_OUTCOME] = {WORKER, handle_outcome, .is_unlimited = true},
    [MESSAGE__BODY_LOG] = {WORKER, handle_log, .is_unlimited = true},
};

static const struct route_rule *route_of(unsigned kind)
{
    return &routes[kind < ARRAY_LEN(routes) ? kind : MESSAGE__BODY__NOT_SET];
}

static unsigned sender_of(const struct session *session)
{
    const Claim *claim = session->principal->claim;

    if (session_job_site(session))
        return JOB;
    if (principal_is_job_connection(session->principal))
        return UNPROVEN_JOB;
    if (claim->invitation)
        return INVITEE;
    if (claim->role == ROLE__ROLE_WORKER)
        return session_is_registered(session) ? WORKER : UNREGISTERED_WORKER;
    if (claim->role == ROLE__ROLE_OPERATOR)
        return OPERATOR | (member_is_of_first_site(session->principal) ? FIRST_OPERATOR : 0);
    return claim->role == ROLE__ROLE_USER ? USER : 0;
}

/* Returns false, having refused the request, if the sender is over its rate limit. */
static bool charge_rate_limit(const struct request *request)
{
    struct session *session = request->session;
    int64_t wait_us = rate_limit_wait_us(session->rate_limit, session->active_us);
    Refusal refusal = REFUSAL__INIT;

    if (!wait_us) {
        session_charge_rows(session, REQUEST_ROWS);
        return true;
    }
    refusal.text = arena_printf(request->arena,
                                "too many requests: the limit is %d a second for each member, and "
                                "%d rows of a listing count as one; ask less often",
                                REQUESTS_PER_SECOND, REQUEST_ROWS);
    refusal.retry_ms = (uint32_t)(wait_us / MILLISECOND_US) + 1;
    refuse_with(request, &refusal);
    return false;
}

/* Returns false, having refused the request, if it would change a site that is moving away. */
static bool site_is_open(const struct request *request)
{
    struct error error;

    if (departure_allows(request->broker, request->session->principal, request->message->body_case,
                         &error))
        return true;
    refuse(request, "%s", error.text);
    return false;
}

static const char *why_not_allowed(unsigned senders, unsigned sender)
{
    if (sender == JOB)
        return "not allowed with a job's credential";
    if (senders == FIRST_OPERATOR && sender == OPERATOR)
        return "for the first site's operators only";
    if (senders == OPERATOR || senders == FIRST_OPERATOR)
        return "for operators only";
    return "not allowed for this role";
}

static void refuse_sender(const struct request *request)
{
    unsigned kind = request->message->body_case;
    const struct route_rule *route = route_of(kind);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&message__descriptor, kind);
    const char *why = why_not_allowed(route->senders, sender_of(request->session));

    if (!field)
        refuse(request, "the broker does not know this request; upgrade it");
    else if (route->action)
        refuse(request, "%s is %s", route->action, why);
    else
        refuse(request, "the message '%s' is %s", field->name, why);
}

void broker_handle(struct broker *broker, struct session *session, const Message *message)
{
    const struct request *request = &(struct request){broker, session, message, &broker->arena};
    unsigned kind = message->body_case;
    unsigned senders = route_of(kind)->senders;

    if (session->deny_reason &&
        !((sender_of(session) & OPERATOR) && departure_admits(broker, session, kind))) {
        Refusal refusal = REFUSAL__INIT;

        refusal.text = (char *)session->deny_reason;
        refusal.move_notice = member_departure(
            site_load(broker->store, &broker->arena, session->principal->site), session->principal);
        refusal.is_revoked = !refusal.move_notice &&
                             member_is_revoked(broker->store, &broker->arena, session->principal);
        refuse_with(request, &refusal);
        return;
    }
    if (session_job_site(session) && senders != ANYONE &&
        !job_credentials_running_job(broker, &session->client.attempt_id)) {
        refuse(request, JOB_HAS_ENDED);
        return;
    }
    if (senders & sender_of(session)) {
        if (routes[kind].is_unlimited || (charge_rate_limit(request) && site_is_open(request)))
            routes[kind].handle(request);
        broker_apply(broker);
        return;
    }

    refuse_sender(request);
}
