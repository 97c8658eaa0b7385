/*
 * How much of the broker each member may take, over all of its connections. A request costs
 * REQUEST_ROWS, and each row that it reads or lists one more. Over the limit a member is refused
 * until its allowance has grown back.
 */
#pragma once

#include <uthash.h>

#include "proto/auth/keys.h"

enum {
    REQUEST_ROWS = 20,
    ROW_BYTES = 1024, /* of a log, a backup or an environment */
    REQUESTS_PER_SECOND = 5000,
    BURST_SECONDS = 10,
    MEMBER_MOST_CONNECTIONS = 2048
};

struct rate_limit {
    uint8_t transport_key[KEY_BYTES];
    int64_t spent_until_us;  /* the steady time by which all that was taken has grown back */
    int64_t logged_until_us; /* the same for lines in the broker's log */
    uint32_t connections;
    UT_hash_handle hh;
};

/* Creates it if need be. */
struct rate_limit *rate_limit_of(struct rate_limit **table, const uint8_t *transport_key);
void rate_limits_free(struct rate_limit **table);
void rate_limit_charge(struct rate_limit *rate_limit, uint64_t rows, int64_t steady_us);
/* How long the member must wait before its next request; 0 if it need not. */
int64_t rate_limit_wait_us(const struct rate_limit *rate_limit, int64_t steady_us);
/* Whether one more line may be logged, of a kind that a peer can cause at will. */
bool log_quota_take(int64_t *logged_until_us, int64_t steady_us);
