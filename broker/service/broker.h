/*
 * The broker's state, and the work that the handlers and the loop share: carrying out the core's
 * effects, keeping the ledger, revoking keys, and ending sessions.
 *
 * One thread reads what has arrived, steps the core, commits once, and only then sends. So any code
 * here may queue a message, but nothing leaves before the commit.
 *
 * This folder may use broker/filestore, broker/net, broker/db, broker/config, the core's public
 * headers, store, proto and base.
 */
#pragma once

#include "broker/config/config.h"
#include "broker/core/core.h"
#include "broker/core/query.h"
#include "broker/net/session.h"
#include "broker/service/events.h"
#include "broker/service/hooks.h"
#include "store/broker_tables.h"

struct backup;
struct filestore;
struct search_thread;
struct site_rules;

struct broker {
    struct keys keys;
    struct keys job_connection_keys; /* read them with job_credentials_connection_keys */
    bool has_job_connection_keys;
    struct config config; /* the first site's rules, and the settings that are in force */
    struct site_rules *site_rules;
    const char *config_path; /* NULL if the broker has no rules file */
    const char *address;     /* the address that other machines connect to */

    struct store *store;
    struct core *core;
    Counters counters;                   /* the last job id and member id that were given out */
    RestoreRecord restore;               /* the last restore from a backup, or zeros */
    char first_site[NAME_MAX_BYTES + 1]; /* read it with ledger_first_site */
    struct sessions sessions;
    struct event_log event_log;
    struct hooks hooks;
    struct backup *backup;               /* the backup that an operator is reading, or NULL */
    struct filestore *filestore;         /* NULL in tests that send no files */
    struct search_thread *search_thread; /* if NULL, searches run on the main thread */
    int local_login_fd;                  /* 0 or -1 while local login is off */

    int64_t now_us;       /* the wall time of this step */
    struct arena arena;   /* emptied after each envelope */
    uint64_t last_ticket; /* numbers the requests that are passed on to workers */
    int64_t prune_us;     /* the wall time at which finished jobs are next pruned */
    int64_t arrivals_us;  /* the wall time at which a site that moves here next needs work */
    bool disk_full;       /* what the log last said about the disk */

    /* Work that the loop does later in this step. */
    bool deferred_are_due;     /* a deferred reply may have become possible */
    bool has_revoked_peers;    /* some sessions have `must_disconnect` set */
    bool must_reconnect_peers; /* a setting in the Welcome message has changed */
};
