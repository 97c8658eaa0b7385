#include "store/broker_tables.h"

/*
 * These names are stored in every broker's LMDB file and in its backups, so they must not change.
 * That is why "turns", "books", "gates" and "bookings" differ from the words that the code uses.
 */
static const char *const names[BROKER_TABLE_COUNT] = {
    [TABLE_META] = "meta",
    [TABLE_SITES] = "sites",
    [TABLE_PRINCIPALS] = "principals",
    [TABLE_MEMBERS] = "members",
    [TABLE_NAMES] = "names",
    [TABLE_CLOSURES] = "closures",
    [TABLE_ARRIVALS] = "arrivals",
    [TABLE_STAGED_SITES] = "staged_sites",
    [TABLE_STAGED_PAGES] = "staged_pages",
    [TABLE_FORMER_USAGE] = "former_usage",
    [TABLE_FORMER_DEBTS] = "former_debts",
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
    [TABLE_REPORTED] = "reported",
    [TABLE_LOG_TAILS] = "log_tails",
    [TABLE_USER_RECORDS] = "turns",
    [TABLE_UNSEEN_FAILURES] = "unseen_failures",
    [TABLE_NODE_RECORDS] = "node_records",
    [TABLE_ATTEMPTS] = "attempts",
    [TABLE_RETIRED] = "retired",
    [TABLE_HISTORY] = "history",
    [TABLE_LEDGER] = "books",
    [TABLE_BALANCES] = "balances",
    [TABLE_DEPENDENCY_SETS] = "gates",
    [TABLE_RESERVATIONS] = "bookings",
    [TABLE_RUN_TIMES] = "run_times",
    [TABLE_REQUEUES] = "requeues",
    [TABLE_HOOK_EVENTS] = "hook_events",
    [TABLE_SEALING_KEYS] = "sealing_keys",
    [TABLE_SITE_RULES] = "site_rules",
    [TABLE_BORROWED] = "borrowed",
    [TABLE_POOLED_CHARGES] = "pooled_charges",
};

const struct store_schema broker_schema = {"broker", 2, names, BROKER_TABLE_COUNT, BROKER_REMEDY};
