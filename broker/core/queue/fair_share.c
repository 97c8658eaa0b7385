#include "broker/core/queue/fair_share.h"

#include <math.h>

#include "base/clock.h"

static double decay(const struct rules *rules, int64_t span_us)
{
    return exp2(-(double)span_us / (double)(rules->half_life_s * SECOND_US));
}

double usage_at(const struct rules *rules, const struct user *user, int64_t time_us)
{
    double kept = decay(rules, MAX(time_us - user->record.usage_us, 0));

    return user->record.usage * kept +
           (double)user->record.usage_rate * rules->half_life_s / M_LN2 * (1 - kept);
}

double usage_valued_at(const struct rules *rules, const struct user *user, int64_t time_us)
{
    return user->record.usage * decay(rules, time_us - user->record.usage_us);
}

void usage_accrue(const struct rules *rules, struct user *user, int64_t now_us)
{
    user->record.usage = usage_at(rules, user, now_us);
    user->record.usage_us = now_us;
    user->record.usage_rate = user->running_weight;
}

void usage_give_back(const struct rules *rules, const struct job *job, int64_t span_us,
                     int64_t now_us)
{
    struct user *user = job->submission->user;
    double counted = (double)request_weight(job->request) * rules->half_life_s / M_LN2 *
                     (1 - decay(rules, span_us));

    usage_accrue(rules, user, now_us);
    user->record.usage = fmax(user->record.usage - counted, 0);
}

double fair_share_factor(double usage, double share)
{
    return exp2(-usage / share);
}
