#include "broker/net/session.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"
#include "proto/auth/certificate.h"

static void set_principal(struct sessions *sessions, struct session *session,
                          const Principal *principal, const uint8_t *transport_key)
{
    Principal without_certificate = *principal;

    without_certificate.certificate = NULL;
    session->principal = codec_clone(&session->arena, &without_certificate);
    session->label = principal_label(&session->arena, principal);
    session->rate_limit = rate_limit_of(&sessions->rate_limits, transport_key);
    session->rate_limit->connections++;
}

struct session *session_open(struct sessions *sessions, const struct route *route,
                             const struct keys *keys, const Principal *principal)
{
    struct session *session = xcalloc(1, sizeof(*session));

    session->route = *route;
    session->is_worker = principal->claim->role == ROLE__ROLE_WORKER;
    set_principal(sessions, session, principal, route->transport_key);
    channel_init(&session->channel, keys, principal->claim->key.data);
    HASH_ADD(by_route, sessions->by_route, route, sizeof(*route), session);
    DL_APPEND2(sessions->by_age, session, older, newer);
    return session;
}

void session_act_for(struct sessions *sessions, struct session *session, const Principal *user,
                     const AttemptId *id, const char *site)
{
    session->rate_limit->connections--;
    set_principal(sessions, session, user, user->claim->transport_key.data);
    session->principal->claim->role = ROLE__ROLE_USER;
    session->label =
        arena_printf(&session->arena, "job %" PRIu64 " of %s", id->job_id, member_name(user));
    session->client.attempt_id = attempt_id_copy(id);
    session->client.job_site = arena_strdup(&session->arena, site);
}

static void session_free(struct session *session)
{
    session->rate_limit->connections--;
    channel_free(&session->channel);
    arena_free(&session->arena);
    if (session->is_worker)
        VEC_FREE(session->worker.unsent_starts);
    free(session);
}

void session_close(struct sessions *sessions, struct session *session)
{
    if (session->is_worker)
        session_set_registered(sessions, session, false);
    HASH_DELETE(by_route, sessions->by_route, session);
    DL_DELETE2(sessions->by_age, session, older, newer);
    session_free(session);
}

void sessions_free(struct sessions *sessions)
{
    struct session *session, *next;

    HASH_CLEAR(worker.by_node, sessions->by_node);
    HASH_CLEAR(by_route, sessions->by_route);
    DL_FOREACH_SAFE2 (sessions->by_age, session, next, newer)
        session_free(session);
    sessions->by_age = sessions->deferred = NULL;
    VEC_FREE(sessions->with_output);
    rate_limits_free(&sessions->rate_limits);
}

struct session *session_find(const struct sessions *sessions, const struct route *route)
{
    struct session *session;

    HASH_FIND(by_route, sessions->by_route, route, sizeof(*route), session);
    return session;
}

struct session *session_of_node(const struct sessions *sessions, uint32_t node_id)
{
    struct session *session;

    HASH_FIND_BYHASHVALUE(worker.by_node, sessions->by_node, &node_id, sizeof(node_id), node_id,
                          session);
    return session;
}

void session_set_registered(struct sessions *sessions, struct session *session, bool registered)
{
    const uint32_t *id = &session->principal->id;

    if (registered && !session->worker.is_registered)
        HASH_ADD_KEYPTR_BYHASHVALUE(worker.by_node, sessions->by_node, id, sizeof(*id), *id,
                                    session);
    else if (!registered && session->worker.is_registered)
        HASH_DELETE(worker.by_node, sessions->by_node, session);
    session->worker.is_registered = registered;
}

void session_note_activity(struct sessions *sessions, struct session *session, int64_t steady_us)
{
    session->active_us = steady_us;
    DL_DELETE2(sessions->by_age, session, older, newer);
    DL_APPEND2(sessions->by_age, session, older, newer);
}

void session_charge_rows(struct session *session, uint64_t rows)
{
    rate_limit_charge(session->rate_limit, rows, session->active_us);
}

void session_log(struct session *session, const char *format, ...)
{
    struct error line;

    FORMAT_INTO(line.text, format);
    if (log_quota_take(&session->rate_limit->logged_until_us, clock_steady_us()))
        log_line("%s", line.text);
}

void session_send(struct sessions *sessions, struct session *session, const Message *message)
{
    channel_queue(&session->channel, message);
    if (!session->has_output)
        VEC_PUSH(sessions->with_output, session->route);
    session->has_output = true;
}

void session_send_refusal(struct sessions *sessions, struct session *session, Refusal *refusal)
{
    session_log(session, "refused %s: %s", session->label, refusal->text);
    session_send(sessions, session, MESSAGE_OF(REFUSAL, refusal, refusal));
}

void session_refuse(struct sessions *sessions, struct session *session, const char *format, ...)
{
    Refusal refusal = REFUSAL__INIT;
    struct error error;

    FORMAT_INTO(error.text, format);
    refusal.text = error.text;
    session_send_refusal(sessions, session, &refusal);
}

const char *principal_label(struct arena *arena, const Principal *principal)
{
    const Claim *claim = principal->claim;

    if (claim->role == ROLE__ROLE_NONE)
        return "a job without a ticket";
    if (claim->invitation)
        return arena_printf(arena, "invitation %s", key_fingerprint(claim->key.data).text);
    return arena_printf(arena, "%s %s", role_name(claim->role), member_name(principal));
}
