/* The tables of a broker's store, as key -> value. */
#pragma once

#include "store/store.h"

enum broker_table {
    TABLE_META,            /* "broker" -> BrokerRecord; "counters", "restore" -> theirs */
    TABLE_SITES,           /* name -> SiteRecord */
    TABLE_PRINCIPALS,      /* transport key -> Principal */
    TABLE_MEMBERS,         /* member id -> transport key */
    TABLE_NAMES,           /* "user" or "node", site, name -> transport key */
    TABLE_NODES,           /* member id -> Inventory without its GPUs */
    TABLE_GPUS_BY_TYPE,    /* "gpu", model, nominal MiB, node id, index -> Gpu */
    TABLE_GPUS_BY_NODE,    /* site, node id, index -> Gpu */
    TABLE_REQUESTS,        /* request id, member id -> Submitted */
    TABLE_SUBMISSIONS,     /* submission id, which is its first job's -> SubmissionRecord */
    TABLE_UNFINISHED,      /* submission id -> RestartIndexEntry, or nothing */
    TABLE_CONTEXTS,        /* submission id -> JobContext, as signed */
    TABLE_SPECS,           /* job id, or an array's first -> JobSpec, as signed */
    TABLE_MERKLE,          /* submission id, block number -> hashes */
    TABLE_JOBS,            /* job id -> JobRecord */
    TABLE_LOG_TAILS,       /* job id, stream -> the stream's last bytes */
    TABLE_TURNS,           /* member id -> UserRecord */
    TABLE_UNSEEN_FAILURES, /* member id, job id -> nothing, until a wait reports it */
    TABLE_NODE_RECORDS,    /* member id -> NodeRecord */
    TABLE_ATTEMPTS,        /* job id, serial -> JobRecord of an attempt that was requeued */
    TABLE_RETIRED,         /* when it ended, submission id -> RetiredRecord */
    TABLE_HISTORY,         /* job id -> HistoryRecord */
    TABLE_LEDGER,          /* number, from 1 -> LedgerEntry */
    TABLE_BALANCES,        /* account -> Balance */
    TABLE_DEPENDENCY_SETS, /* the first job that waits for them -> Prerequisites */
    TABLE_RESERVATIONS,    /* name -> Booking */
    TABLE_RUN_TIMES,       /* member id, a hash of a job's name -> RunTimes */
    TABLE_REQUEUES,        /* job id -> its last Requeue */
    TABLE_HOOK_EVENTS,     /* number -> HookCall, until the hook has run for it */
    BROKER_TABLE_COUNT,
};

#define BROKER_REMEDY "'gpool-broker --state DIR --check' names the way out"

extern const struct store_schema broker_schema;
