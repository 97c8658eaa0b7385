/*
 * The broker's side of the network: its port, the limits on what peers may take, and sessions. A
 * session is one connection of a user, a job, a worker or the holder of a token.
 *
 * This folder may use broker/db, store, proto and base.
 */
#pragma once

#include <uthash.h>

#include "broker/net/rate_limit.h"
#include "proto/model/job_spec.h"
#include "proto/model/names.h"
#include "proto/net/envelope.h"
#include "proto/records.pb-c.h"

/*
 * Identifies a connection. A peer can choose its ZeroMQ routing id, so the route also has the
 * peer's transport key; otherwise one peer could take over another's session.
 */
struct route {
    uint8_t len, id[31];
    uint8_t transport_key[KEY_BYTES];
    int fd; /* the connection's socket */
};

struct broker;
struct session;

/* A request whose reply has been deferred. A client has at most one. */
struct pending {
    enum {
        PENDING_NONE,
        PENDING_WAIT,
        PENDING_WAIT_ALL,
        PENDING_LOG,
        PENDING_TUNNEL,
        PENDING_WATCH
    } kind;
    /* Sends the reply and drops the request, if the reply has become possible. */
    void (*resume)(struct broker *broker, struct session *session);
    /* May be NULL. Tells the client if its job is stuck; it is called for each heartbeat. */
    void (*notify)(struct broker *broker, struct session *session);
    uint64_t job_id; /* the job that the request is about, or the first of them */
    /* If the request has been passed on to a worker: its node, and the number that it echoes. */
    uint32_t asked_node_id;
    uint64_t ticket;
    union {
        struct {
            uint32_t job_count;  /* for PENDING_WAIT */
            uint32_t owner_id;   /* for PENDING_WAIT_ALL */
            uint64_t awaited_id; /* where the search for an unfinished job goes on */
        } wait;
        struct {
            uint32_t serial;                /* the attempt whose log is being read */
            uint64_t offsets[STREAM_COUNT]; /* how far the client has read it */
            uint64_t nonce;                 /* as in LogQuery, like the next two */
            bool follow, is_pacing;
            bool asked_while_running; /* the attempt still ran when the worker was asked */
        } log;
        struct {
            bool waits_for_start; /* as in TunnelRequest */
        } tunnel;
        struct {
            uint64_t version, last_event; /* as in Watch */
        } watch;
    };
};

/* The names of the file store's buckets, which are folders on disk. */
#define BUCKET_OF_USER "user-" /* followed by the user's name */
#define BUCKET_OF_JOB "job-"   /* followed by the user's id, the job's id and the serial */
struct bucket_id {
    char name[sizeof(BUCKET_OF_USER) + FULL_NAME_MAX_BYTES];
};

/* What a connection may do in the file store. */
struct file_access {
    struct bucket_id bucket;
    bool may_read, may_write;
    uint32_t unanswered; /* requests that the file store's thread has yet to answer */
    int64_t opened_us;   /* the wall time at which this access was granted */
};

/* What a connection's bulk frames carry. They bypass the handlers and wait for no commit. */
struct bulk {
    enum {
        BULK_NONE,
        BULK_FILES,
        BULK_TUNNEL
    } kind;
    union {
        struct file_access files;
        struct session *other_end; /* of the tunnel; NULL once that end has gone */
    };
};

/* The part of a session that only a user, an operator or a job has. */
struct client_session {
    /* For a job that acts for its user: the site that runs it, and its attempt. Otherwise NULL. */
    const char *job_site;
    AttemptId attempt_id;
    struct pending pending;
    uint32_t notice_hash;        /* of the last notice, so that it is not sent twice */
    struct session *prev, *next; /* in sessions.deferred */
};

/* The part of a session that only a worker has. Its helpers connect too, but never register. */
struct worker_session {
    bool is_registered;
    uint64_t instance;      /* as in Registration */
    bool may_lack_accounts; /* as in Registration */
    bool can_unseal;        /* it has sent a KeyReport, which a worker of 0.1 does not */
    bool lacks_sealing_key; /* it does not have its site's newest */
    struct account_check *account_checks; /* in the session's arena; see account_checks.h */
    VEC(AttemptId) unsent_starts;         /* their assignments are queued, but have not left */
    UT_hash_handle by_node;
};

struct session {
    struct route route;
    struct channel channel;
    struct arena arena;
    Principal *principal;    /* without its certificate */
    const char *label;       /* names the peer in the log */
    const char *deny_reason; /* if it is set, every message is refused with this text */
    struct rate_limit *rate_limit;
    int64_t active_us;    /* the steady time of the peer's last frame */
    bool has_output;      /* messages are queued in `channel` */
    bool closing;         /* the peer has said goodbye */
    bool must_disconnect; /* the peer's key was revoked or replaced in this step */
    /* It is outside the union, since a client goes on making requests while it moves files. */
    struct bulk bulk;
    bool is_worker; /* which part of the union is in use; it never changes */
    union {
        struct client_session client;
        struct worker_session worker;
    };
    struct session *older, *newer;
    UT_hash_handle by_route;
};

struct sessions {
    struct session *by_route;
    struct session *by_node;  /* the registered workers */
    struct session *by_age;   /* all of them, the longest silent first */
    struct session *deferred; /* the clients that have a pending request, oldest first */
    VEC(struct route) with_output;
    struct rate_limit *rate_limits;
};

static inline bool session_is_registered(const struct session *session)
{
    return session->is_worker && session->worker.is_registered;
}

/* Returns NULL unless the peer is a job that acts for its user. */
static inline const char *session_job_site(const struct session *session)
{
    return session->is_worker ? NULL : session->client.job_site;
}

/* The session keeps its own copy of the principal. */
struct session *session_open(struct sessions *sessions, const struct route *route,
                             const struct keys *keys, const Principal *principal);
/* Turns a job's connection into one that acts for `user`, without any operator's rights. */
void session_act_for(struct sessions *sessions, struct session *session, const Principal *user,
                     const AttemptId *id, const char *site);
void session_close(struct sessions *sessions, struct session *session);
void sessions_free(struct sessions *sessions);
struct session *session_find(const struct sessions *sessions, const struct route *route);
/* Returns the session of the node's worker, or NULL unless it is connected and registered. */
struct session *session_of_node(const struct sessions *sessions, uint32_t node_id);
void session_set_registered(struct sessions *sessions, struct session *session, bool registered);
void session_note_activity(struct sessions *sessions, struct session *session, int64_t steady_us);

/* Counts work that was done for the peer against its rate limit. */
void session_charge_rows(struct session *session, uint64_t rows);
/* Logs a line that the peer has caused, unless it has caused too many lately. */
PRINTF_LIKE(2) void session_log(struct session *session, const char *format, ...);

/* Queues a message, which leaves after the next commit. */
void session_send(struct sessions *sessions, struct session *session, const Message *message);

/* These two queue a refusal and log it. */
void session_send_refusal(struct sessions *sessions, struct session *session, Refusal *refusal);
PRINTF_LIKE(3)
void session_refuse(struct sessions *sessions, struct session *session, const char *format, ...);

/* Names a peer for the log, as in "user alice" or "invitation 3fa2...". */
const char *principal_label(struct arena *arena, const Principal *principal);
