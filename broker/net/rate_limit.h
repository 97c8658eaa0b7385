/*
 * Limits how much of the broker's time each member may take, over all of its connections. Work is
 * counted in rows: a request costs REQUEST_ROWS, and one more for each row that it reads or lists.
 * A member who is over the limit is refused until enough time has passed.
 */
#pragma once

#include <uthash.h>

#include "proto/auth/keys.h"

enum {
    REQUEST_ROWS = 20,
    ROW_BYTES = 1024, /* this much of a log, a backup or an environment counts as a row */
    REQUESTS_PER_SECOND = 5000,
    BURST_SECONDS = 10,
    MEMBER_MOST_CONNECTIONS = 2048
};

struct rate_limit {
    uint8_t transport_key[KEY_BYTES];
    int64_t spent_until_us;  /* the steady time at which its past work stops counting */
    int64_t logged_until_us; /* the state of log_quota_take for this member */
    uint32_t connections;
    UT_hash_handle hh;
};

/* Returns the entry for this key, and adds one if there is none. */
struct rate_limit *rate_limit_of(struct rate_limit **table, const uint8_t *transport_key);
void rate_limits_free(struct rate_limit **table);
void rate_limit_charge(struct rate_limit *rate_limit, uint64_t rows, int64_t steady_us);
/* Returns how long the member must wait before its next request, or 0. */
int64_t rate_limit_wait_us(const struct rate_limit *rate_limit, int64_t steady_us);
/*
 * Limits the log lines that a peer can cause at will to a burst of 100 and then one a second.
 * Returns whether one more may be logged.
 */
bool log_quota_take(int64_t *logged_until_us, int64_t steady_us);
