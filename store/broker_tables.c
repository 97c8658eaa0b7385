#include "store/broker_tables.h"

static const char *const names[BROKER_TABLE_COUNT] = {
    [TABLE_META] = "meta",
    [TABLE_SITES] = "sites",
    [TABLE_PRINCIPALS] = "principals",
    [TABLE_MEMBERS] = "members",
    [TABLE_NAMES] = "names",
    [TABLE_NODES] = "nodes",
    [TABLE_GPUS_BY_TYPE] = "gpus_by_type",
    [TABLE_GPUS_BY_NODE] = "gpus_by_node",
    [TABLE_REQUESTS] = "requests",
    [TABLE_SUBMISSIONS] = "submissions",
    [TABLE_UNFINISHED] = "unfinished",
    [TABLE_CONTEXTS] = "contexts",
    [TABLE_SPECS] = "specs",
    [TABLE_MERKLE] = "merkle",
    [TABLE_JOBS] = "jobs",
    [TABLE_LOG_TAILS] = "log_tails",
    [TABLE_TURNS] = "turns",
    [TABLE_UNSEEN_FAILURES] = "unseen_failures",
    [TABLE_NODE_RECORDS] = "node_records",
    [TABLE_ATTEMPTS] = "attempts",
    [TABLE_RETIRED] = "retired",
    [TABLE_HISTORY] = "history",
    [TABLE_BOOKS] = "books",
    [TABLE_BALANCES] = "balances",
    [TABLE_GATES] = "gates",
    [TABLE_BOOKINGS] = "bookings",
    [TABLE_RUN_TIMES] = "run_times",
    [TABLE_REQUEUES] = "requeues",
};

const struct store_schema broker_schema = {"broker", 1, names, BROKER_TABLE_COUNT, BROKER_REMEDY};
