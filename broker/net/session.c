#include "broker/net/session.h"

#include <inttypes.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/db/members.h"
#include "proto/auth/certificate.h"

static void take_principal(struct sessions *sessions, struct session *session,
                           const Principal *principal, const uint8_t *transport_key)
{
    Principal brief = *principal;

    brief.certificate = NULL;
    session->principal = codec_clone(&session->arena, &brief);
    session->label = principal_label(&session->arena, principal);
    session->rate_limit = rate_limit_of(&sessions->rate_limits, transport_key);
    session->rate_limit->connections++;
}

struct session *session_open(struct sessions *sessions, const struct route *route,
                             const struct keys *keys, const Principal *principal)
{
    struct session *session = xcalloc(1, sizeof(*session));

    session->route = *route;
    take_principal(sessions, session, principal, route->transport_key);
    channel_init(&session->channel, keys, principal->claim->key.data);
    HASH_ADD(by_route, sessions->by_route, route, sizeof(*route), session);
    DL_APPEND2(sessions->by_age, session, older, newer);
    return session;
}

void session_act_for(struct sessions *sessions, struct session *session, const Principal *user,
                     const AttemptId *id, const char *site)
{
    session->rate_limit->connections--;
    take_principal(sessions, session, user, user->claim->transport_key.data);
    session->principal->claim->role = ROLE__ROLE_USER;
    session->label =
        arena_printf(&session->arena, "job %" PRIu64 " of %s", id->job_id, member_name(user));
    session->job.id = attempt_id_copy(id);
    session->job.site = arena_strdup(&session->arena, site);
}

static void session_free(struct session *session)
{
    session->rate_limit->connections--;
    channel_free(&session->channel);
    arena_free(&session->arena);
    VEC_FREE(session->unsent_starts);
    free(session);
}

void session_close(struct sessions *sessions, struct session *session)
{
    session_set_registered(sessions, session, false);
    HASH_DELETE(by_route, sessions->by_route, session);
    DL_DELETE2(sessions->by_age, session, older, newer);
    session_free(session);
}

void sessions_free(struct sessions *sessions)
{
    struct session *session, *next;

    HASH_CLEAR(by_node, sessions->by_node);
    HASH_CLEAR(by_route, sessions->by_route);
    DL_FOREACH_SAFE2 (sessions->by_age, session, next, newer)
        session_free(session);
    sessions->by_age = NULL;
    VEC_FREE(sessions->with_mail);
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

    HASH_FIND_BYHASHVALUE(by_node, sessions->by_node, &node_id, sizeof(node_id), node_id, session);
    return session;
}

void session_set_registered(struct sessions *sessions, struct session *session, bool registered)
{
    const uint32_t *id = &session->principal->id;

    if (registered && !session->registered)
        HASH_ADD_KEYPTR_BYHASHVALUE(by_node, sessions->by_node, id, sizeof(*id), *id, session);
    else if (!registered && session->registered)
        HASH_DELETE(by_node, sessions->by_node, session);
    session->registered = registered;
}

void session_heard(struct sessions *sessions, struct session *session, int64_t steady_us)
{
    session->heard_us = steady_us;
    DL_DELETE2(sessions->by_age, session, older, newer);
    DL_APPEND2(sessions->by_age, session, older, newer);
}

void session_charge_rows(struct session *session, uint64_t rows)
{
    rate_limit_charge(session->rate_limit, rows, session->heard_us);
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
    if (!session->has_mail)
        VEC_PUSH(sessions->with_mail, session->route);
    session->has_mail = true;
}

void session_done(struct sessions *sessions, struct session *session, uint64_t count,
                  const char *warning)
{
    Done done = DONE__INIT;

    done.count = count;
    done.warning = (char *)warning;
    session_send(sessions, session, MESSAGE_OF(DONE, done, &done));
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
