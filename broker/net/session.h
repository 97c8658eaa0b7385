/* One connection of a user, a worker or the holder of a token. */
#pragma once

#include <uthash.h>

#include "broker/net/rate_limit.h"
#include "proto/model/names.h"

#include "proto/model/job_spec.h"
#include "proto/net/envelope.h"
#include "proto/records.pb-c.h"

/* ZeroMQ's routing id, then the peer's transport key, so that nobody can take over a route. */
struct route {
    uint8_t len, id[31];
    uint8_t transport_key[KEY_BYTES];
    int fd; /* of its connection */
};

/* A request whose reply is held back. A client has at most one. */
struct pending {
    enum {
        PENDING_NONE,
        PENDING_WAIT,
        PENDING_WAIT_ALL,
        PENDING_LOG,
        PENDING_TUNNEL_REQUEST,
        PENDING_WATCH
    } kind;
    uint64_t job_id;
    uint32_t job_count;
    uint32_t owner_id;
    uint64_t awaited_id; /* a wait has found no job before this one that it must wait for */
    bool takes_notices;
    uint64_t offsets[STREAM_COUNT], ticket;
    uint32_t asked_node_id, serial;
    bool follow, asked_while_running, is_pacing;
    uint64_t version, last_event; /* of a watch */
};

/* The name of a folder in the depot. */
#define CHUNK_STORE_OF_USER "user-"
/* Then its user's id, its own, and the attempt's serial. */
#define CHUNK_STORE_OF_JOB "job-"
struct chunk_store_id {
    char name[sizeof(CHUNK_STORE_OF_USER) + FULL_NAME_MAX_BYTES];
};

/* What a connection's bulk frames are for. */
struct bulk {
    enum {
        BULK_NONE,
        BULK_FILES,
        BULK_TUNNEL
    } kind;
    struct chunk_store_id chunk_store;
    bool may_read, may_write;
    uint32_t unanswered;
    int64_t opened_us;
    struct session *other_end;
};

struct session {
    struct route route;
    struct channel channel;
    struct arena arena;
    Principal *principal;
    const char *label;       /* see principal_label */
    const char *deny_reason; /* see member_deny_reason */
    bool is_expelled;
    struct {
        AttemptId id;
        const char *site; /* that runs it; NULL unless a job speaks for the principal */
    } job;
    struct bulk bulk;
    struct rate_limit *rate_limit;
    int64_t heard_us;
    bool registered;   /* a worker whose node is up */
    uint64_t instance; /* of that worker */
    bool may_lack_accounts;
    struct account_check *account_checks; /* in `arena`; see account_checks.h */
    bool has_mail, closing;
    VEC(AttemptId) unsent_starts;
    struct pending pending;
    uint32_t notice_hash; /* of the last notice that it was given while it waited */
    struct session *older, *newer;
    struct session *prev, *next; /* among the waiters */
    UT_hash_handle by_route, by_node;
};

struct sessions {
    struct session *by_route, *by_node;
    struct session *by_age; /* the longest silent first */
    VEC(struct route) with_mail;
    struct rate_limit *rate_limits;
};

/* Copies the principal. */
struct session *session_open(struct sessions *sessions, const struct route *route,
                             const struct keys *keys, const Principal *principal);
/* From now on it is a job, with no more rights than a plain user has. */
void session_act_for(struct sessions *sessions, struct session *session, const Principal *user,
                     const AttemptId *id, const char *site);
void session_close(struct sessions *sessions, struct session *session);
void sessions_free(struct sessions *sessions);
struct session *session_find(const struct sessions *sessions, const struct route *route);
struct session *session_of_node(const struct sessions *sessions, uint32_t node_id);
void session_set_registered(struct sessions *sessions, struct session *session, bool registered);
void session_heard(struct sessions *sessions, struct session *session, int64_t steady_us);

void session_charge_rows(struct session *session, uint64_t rows);
/* Logs a line that the peer has caused, unless it has caused too many. */
PRINTF_LIKE(2) void session_log(struct session *session, const char *format, ...);

/* These queue a message, which leaves after the next commit. */
void session_send(struct sessions *sessions, struct session *session, const Message *message);
void session_done(struct sessions *sessions, struct session *session, uint64_t count,
                  const char *warning);
/* These two log the refusal too. */
void session_send_refusal(struct sessions *sessions, struct session *session, Refusal *refusal);
PRINTF_LIKE(3)
void session_refuse(struct sessions *sessions, struct session *session, const char *format, ...);

/* As in "user alice" or "invitation 3fa2...", for the log. */
const char *principal_label(struct arena *arena, const Principal *principal);
