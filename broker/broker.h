/*
 * The broker's shell around the core. One thread reads what has arrived, steps the core, commits
 * once, and only then sends: a handler can queue a message, but nothing leaves before the commit.
 */
#pragma once

#include "broker/config/config.h"
#include "broker/core/core.h"
#include "broker/core/fit/accounts.h"
#include "broker/core/query.h"
#include "broker/core/queue/queue.h"
#include "broker/net/session.h"
#include "broker/service/events.h"
#include "broker/service/hooks.h"
#include "store/broker_tables.h"

struct broker {
    struct keys keys;
    struct keys job_connection_keys; /* see job_credentials_connection_keys */
    bool has_job_connection_keys;
    struct config config;
    const char *config_path; /* NULL if there is none */
    struct store *store;
    struct core core;
    struct sessions sessions;
    Counters counters;
    RestoreRecord restore;
    const char *address;          /* the one that others can dial */
    int64_t now_us;               /* the wall time of this step */
    struct arena arena;           /* emptied after each envelope */
    struct session *waiters;      /* see waiters.h */
    bool has_changes_for_waiters; /* something happened that they may be waiting for */
    uint64_t last_ticket;
    int64_t prune_us;                    /* the wall time of the next pruning */
    struct backup *backup;               /* see backups.h */
    bool greets_again;                   /* every peer, after this step */
    bool has_revoked_peers;              /* some peers, which are sent away after this step */
    int local_login_fd;                  /* see local_door.h; not above 0 while it is closed */
    struct filestore *filestore;         /* NULL where no files are kept */
    struct search_thread *search_thread; /* or NULL */
    bool disk_full;                      /* as last logged */
    struct event_log event_log;
    struct hooks hooks;
};

/* Carries out the core's effects. */
void broker_apply(struct broker *broker);
void broker_save_counters(struct broker *broker);
/* Loads the nodes and every unfinished job into the core. */
void broker_recover(struct broker *broker);
/* Undoes that, and drops the sessions. */
void broker_free(struct broker *broker);
void broker_load_meta(struct store *store, Counters *counters, RestoreRecord *restore);
/* Checks that the sender's role allows the message, and acts on it. */
void broker_handle(struct broker *broker, struct session *session, const Message *message);
/* Ends a session and all that hung on it. `why` is logged for a worker. */
void broker_hang_up(struct broker *broker, struct session *session, const char *why);
