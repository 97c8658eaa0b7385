#include "tools/submit/price.h"

#include "base/buffer.h"
#include "base/log.h"
#include "proto/model/money.h"

/* The cost if every job runs to its time limit. Negative if a job has none, or on overflow. */
static int64_t highest_total(const Submitted *submitted)
{
    int64_t each = submitted->quote->most_in_all, total;

    return __builtin_mul_overflow(each, submitted->count, &total) ? -1 : total;
}

void price_mention(const Submitted *submitted, bool is_asked_for)
{
    const Quote *quote = submitted->quote;

    if (!quote)
        return;

    bool varies = quote->least_per_hour != quote->most_per_hour, is_many = submitted->count > 1;
    int64_t total = highest_total(submitted);
    struct buffer line = {0};

    if (!is_asked_for && !varies && !quote->charges_for_cores && !(is_many && total >= 0))
        return;
    buffer_printf(
        &line, "%s job costs %s an hour", is_many ? "each" : "the",
        money_range_label(quote->least_per_hour, quote->most_per_hour, quote->currency).text);
    if (varies && !is_many)
        buffer_add_text(&line, ", depending on where it runs");
    if (quote->charges_for_cores)
        buffer_add_text(&line, ", including the GPUs that its cores leave unusable");
    if (total >= 0 && is_many)
        buffer_printf(&line, "; within their time limits, the %u jobs cost at most %s",
                      submitted->count, money_label(total, quote->currency).text);
    else if (total >= 0)
        buffer_printf(&line, "; within its time limit, it costs at most %s",
                      money_label(total, quote->currency).text);
    log_line("%s", buffer_text(&line));
    buffer_free(&line);
}
