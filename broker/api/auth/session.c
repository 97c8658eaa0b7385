/* The start and end of a connection, its heartbeats, and a job's proof of who it is. */
#include "broker/api/handlers.h"
#include "broker/db/members.h"
#include "broker/db/submissions.h"
#include "broker/service/deferred_replies.h"
#include "broker/service/job_credentials.h"
#include "broker/service/ledger.h"
#include "broker/service/nodes.h"
#include "broker/service/sealing_keys.h"

/* Returns the notice of the last move of the peer's site, and notes that the peer has come. */
static MoveNotice *greet_after_move(const struct request *request, const SiteRecord *site)
{
    struct store *store = request->broker->store;
    const Principal *peer = request->session->principal;
    uint32_t move_count = site_move_count(request->arena, site);

    if (peer->id && peer->move_count < move_count) {
        Principal *stored =
            member_by_transport_key(store, request->arena, peer->claim->transport_key.data);

        stored->move_count = move_count;
        member_save(store, stored);
    }
    return peer->claim->role == ROLE__ROLE_SITE ? NULL
           : site->departure                    ? site->departure
                                                : site->arrival;
}

/* Adds what the peer needs in order to join, to verify jobs, or to seal them. */
static void add_keys(struct broker *broker, const struct session *session, Welcome *welcome)
{
    const Principal *peer =
        member_by_transport_key(broker->store, &broker->arena, session->route.transport_key);
    const SiteRecord *site = site_load(broker->store, &broker->arena, peer->site);

    if (peer->claim->invitation) {
        welcome->invitation = peer->certificate;
        if (peer->claim->role != ROLE__ROLE_SITE)
            welcome->keys = sealing_keys_of(broker, peer);
    } else if (peer->claim->role == ROLE__ROLE_WORKER) {
        welcome->site_policy = site->site_policy;
        welcome->keys = sealing_keys_of(broker, peer);
    } else {
        welcome->sealing_key = site->sealing_key;
        welcome->granted_key = peer->key_grant ? peer->key_grant->sealing_key : (blob){0};
        welcome->wants_key_report =
            site->sealing_key.len &&
            (!peer->key_proof || peer->awaits_pair_keys ||
             (peer->claim->role == ROLE__ROLE_OPERATOR &&
              sealing_key_load(broker->store, &broker->arena, peer->site)->recovered.len));
    }
}

void handle_hello(const struct request *request)
{
    struct broker *broker = request->broker;
    struct session *session = request->session;
    const Principal *peer = session->principal;
    Welcome welcome = WELCOME__INIT;

    if (session->rate_limit->connections > MEMBER_MOST_CONNECTIONS) {
        refuse(request, "a member can have at most %d connections; end some of your gpool commands",
               MEMBER_MOST_CONNECTIONS);
        return;
    }

    const SiteRecord *site = site_load(broker->store, request->arena, peer->site);

    welcome.keep_s = broker->config.keep_s;
    welcome.move_notice = greet_after_move(request, site);
    if (nodes_must_reconcile(broker, peer))
        welcome.reconcile_from_id = broker->restore.oldest_job_id;
    welcome.heartbeat_ms = (uint32_t)(broker->config.heartbeat_us / MILLISECOND_US);
    welcome.now_us = broker->now_us;
    welcome.address = (char *)broker->address;
    welcome.first_site = (char *)ledger_first_site(broker);
    if (!principal_is_job_connection(peer) && !session_job_site(session))
        add_keys(broker, session, &welcome);
    reply(request, MESSAGE_OF(WELCOME, welcome, &welcome));
}

void handle_heartbeat(const struct request *request)
{
    Heartbeat echo = HEARTBEAT__INIT;

    echo.sent_us = request->message->heartbeat->sent_us;
    echo.now_us = request->broker->now_us;
    reply(request, MESSAGE_OF(HEARTBEAT, heartbeat, &echo));
    deferred_notify(request->broker, request->session);
}

void handle_goodbye(const struct request *request)
{
    request->session->closing = true;
}

void handle_present_ticket(const struct request *request)
{
    struct broker *broker = request->broker;
    const JobTicket *ticket = request->message->present_ticket;
    bool is_genuine = job_credentials_are_genuine(broker, ticket);
    const struct job *job = is_genuine ? job_credentials_running_job(broker, ticket->id) : NULL;
    struct stored_submission submission;

    if (!job || !submission_of_job(broker->store, request->arena, job->id, &submission)) {
        refuse(request, "%s",
               is_genuine ? JOB_HAS_ENDED : "the job's credential is not of this grid");
        return;
    }

    Principal *user = submission_signer(broker->store, request->arena, &submission);
    const char *deny_reason = member_deny_reason(broker->store, request->arena, user);

    if (deny_reason) {
        refuse(request, "its user's credential is no longer valid: %s", deny_reason);
        return;
    }
    session_act_for(&broker->sessions, request->session, user, ticket->id,
                    job->run->node->site->name);
    reply_done(request, 1, "");
}
