#include "broker/net/rate_limit.h"

#include "base/clock.h"

#define ROW_US (SECOND_US / REQUESTS_PER_SECOND / REQUEST_ROWS)
#define LOG_LINE_US SECOND_US
#define LOG_BURST_US (100 * LOG_LINE_US)

struct rate_limit *rate_limit_of(struct rate_limit **table, const uint8_t *transport_key)
{
    struct rate_limit *rate_limit;

    HASH_FIND(hh, *table, transport_key, KEY_BYTES, rate_limit);
    if (!rate_limit) {
        rate_limit = xcalloc(1, sizeof(*rate_limit));
        memcpy(rate_limit->transport_key, transport_key, KEY_BYTES);
        HASH_ADD(hh, *table, transport_key, KEY_BYTES, rate_limit);
    }
    return rate_limit;
}

void rate_limits_free(struct rate_limit **table)
{
    struct rate_limit *each = *table;

    HASH_CLEAR(hh, *table);
    while (each) {
        struct rate_limit *next = each->hh.next;

        free(each);
        each = next;
    }
}

void rate_limit_charge(struct rate_limit *rate_limit, uint64_t rows, int64_t steady_us)
{
    rate_limit->spent_until_us =
        MAX(rate_limit->spent_until_us, steady_us) + (int64_t)rows * ROW_US;
}

int64_t rate_limit_wait_us(const struct rate_limit *rate_limit, int64_t steady_us)
{
    return MAX(rate_limit->spent_until_us - BURST_SECONDS * SECOND_US - steady_us, 0);
}

bool log_quota_take(int64_t *logged_until_us, int64_t steady_us)
{
    if (*logged_until_us >= steady_us + LOG_BURST_US)
        return false;
    *logged_until_us = MAX(*logged_until_us, steady_us) + LOG_LINE_US;
    return true;
}
