#include "broker/net/rate_limit.h"

#include "base/clock.h"

#define ROW_US (SECOND_US / REQUESTS_PER_SECOND / REQUEST_ROWS)
#define LOG_LINE_US SECOND_US
#define LOG_BURST_US (100 * LOG_LINE_US)

struct allowance *allowance_of(struct allowance **table, const uint8_t *transport_key)
{
    struct allowance *allowance;

    HASH_FIND(hh, *table, transport_key, KEY_BYTES, allowance);
    if (!allowance) {
        allowance = xcalloc(1, sizeof(*allowance));
        memcpy(allowance->transport_key, transport_key, KEY_BYTES);
        HASH_ADD(hh, *table, transport_key, KEY_BYTES, allowance);
    }
    return allowance;
}

void allowances_free(struct allowance **table)
{
    struct allowance *each = *table;

    HASH_CLEAR(hh, *table);
    while (each) {
        struct allowance *next = each->hh.next;

        free(each);
        each = next;
    }
}

void allowance_charge(struct allowance *allowance, uint64_t rows, int64_t steady_us)
{
    allowance->spent_until_us = MAX(allowance->spent_until_us, steady_us) + (int64_t)rows * ROW_US;
}

int64_t allowance_wait_us(const struct allowance *allowance, int64_t steady_us)
{
    return MAX(allowance->spent_until_us - BURST_SECONDS * SECOND_US - steady_us, 0);
}

bool log_quota_take(int64_t *logged_until_us, int64_t steady_us)
{
    if (*logged_until_us >= steady_us + LOG_BURST_US)
        return false;
    *logged_until_us = MAX(*logged_until_us, steady_us) + LOG_LINE_US;
    return true;
}
