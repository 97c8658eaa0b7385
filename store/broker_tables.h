/* The tables of the broker's store. Each comment gives a table's key, and then its value. */
#pragma once

#include "store/store.h"

enum broker_table {
    TABLE_META,            /* "broker", "counters", "restore" -> one record each */
    TABLE_SITES,           /* name -> SiteRecord */
    TABLE_PRINCIPALS,      /* transport key -> Principal */
    TABLE_MEMBERS,         /* member id -> transport key */
    TABLE_NAMES,           /* "user" or "node", site, name -> transport key */
    TABLE_CLOSURES,        /* site -> Closure, once it has begun to move away */
    TABLE_ARRIVALS,        /* site -> Arrival, once it has begun to move here */
    TABLE_STAGED_SITES,    /* site -> StagedSite */
    TABLE_STAGED_PAGES,    /* site, number -> SitePage */
    TABLE_FORMER_USAGE,    /* site, number -> FormerUsage */
    TABLE_FORMER_DEBTS,    /* site, number -> LedgerPage */
    TABLE_NODES,           /* member id -> Inventory without its GPUs */
    TABLE_GPUS_BY_TYPE,    /* "gpu", model, nominal MiB, node id, index -> Gpu */
    TABLE_GPUS_BY_NODE,    /* site, node id, index -> Gpu */
    TABLE_REQUESTS,        /* request id, member id -> Submitted */
    TABLE_SUBMISSIONS,     /* submission id (the id of its first job) -> SubmissionRecord */
    TABLE_UNFINISHED,      /* submission id -> RestartIndexEntry, or nothing */
    TABLE_CONTEXTS,        /* submission id -> JobContext, as signed */
    TABLE_SPECS,           /* job id (for an array, the first) -> JobSpec, as signed */
    TABLE_MERKLE,          /* submission id, block number -> hashes */
    TABLE_JOBS,            /* job id -> JobRecord */
    TABLE_LOG_TAILS,       /* job id, stream -> the stream's last bytes */
    TABLE_USER_RECORDS,    /* member id -> UserRecord */
    TABLE_UNSEEN_FAILURES, /* member id, job id -> nothing; kept until a wait reports it */
    TABLE_NODE_RECORDS,    /* member id -> NodeRecord */
    TABLE_ATTEMPTS,        /* job id, serial -> JobRecord of an attempt that was requeued */
    TABLE_RETIRED,         /* end time, submission id -> RetiredRecord */
    TABLE_HISTORY,         /* job id -> HistoryRecord */
    TABLE_LEDGER,          /* site, number from 1 -> LedgerEntry */
    TABLE_BALANCES,        /* site, an account's local name -> Balance */
    TABLE_DEPENDENCY_SETS, /* id of the first job that waits -> Prerequisites */
    TABLE_RESERVATIONS,    /* name -> Reservation */
    TABLE_RUN_TIMES,       /* member id, a hash of a job's name -> RunTimes */
    TABLE_REQUEUES,        /* job id -> its latest Requeue */
    TABLE_HOOK_EVENTS,     /* number -> HookCall; kept until the hook has run */
    TABLE_SEALING_KEYS,    /* site -> SealingKeyRecord */
    TABLE_SITE_RULES,      /* site -> SiteRules */
    TABLE_REPORTED,        /* request id, job id -> nothing, or for id 0 see reported_jobs.h */
    TABLE_BORROWED,        /* borrower, lender, number of an entry in its ledger -> nothing */
    TABLE_POOLED_CHARGES,  /* job id, serial -> nothing; see broker/db/migrate.c */
    BROKER_TABLE_COUNT,
};

#define BROKER_REMEDY "'gpool-broker --state DIR --check' says how to repair it"

extern const struct store_schema broker_schema;
