#include "worker/replica/pairing.h"

#include "base/clock.h"

/* What a task has set going, and has not ended this long after its line, joins the background. */
#define LINGER_US (10 * SECOND_US)
/* A program with background activity must stay silent this long after its first result. */
#define PROOF_US (2 * SECOND_US)
/* Event loops round their timeouts to milliseconds. */
#define TIMER_SLACK_US (2 * MILLISECOND_US)

void pairing_begin(struct pairing *pairing, const struct activity *activity, bool has_background)
{
    *pairing =
        (struct pairing){pairing->is_proven, pairing->prints_alone, has_background,
                         activity->timer_from_us, .awaits_all_timers = pairing->prints_alone};
}

/*
 * An event loop shows only its nearest timer. One that it had before the task may be ignored if the
 * line is already there. Otherwise it may hide a timer of the task's, or print a line of its own.
 */
static bool awaits_timer(struct pairing *pairing, const struct activity *activity,
                         struct printed printed, int64_t now_us)
{
    if (activity->timer_until_us == NEVER_US)
        return false;

    bool is_new = activity->timer_until_us < pairing->old_timer_us - TIMER_SLACK_US;

    pairing->has_set_timer |= is_new;
    pairing->awaits_all_timers |=
        (!is_new && !printed.lines) || (pairing->has_set_timer && now_us >= pairing->old_timer_us);
    return is_new || pairing->awaits_all_timers;
}

static enum verdict count_lines(struct printed printed)
{
    return !printed.bytes       ? VERDICT_NO_LINE
           : printed.lines > 1  ? VERDICT_SEVERAL_LINES
           : !printed.ends_line ? VERDICT_UNFINISHED_LINE
                                : VERDICT_RESULT;
}

static enum verdict conclude(struct pairing *pairing, struct printed printed, int64_t now_us)
{
    enum verdict verdict = count_lines(printed);
    bool has_old_timer = pairing->old_timer_us != NEVER_US;

    if (!pairing->has_background && !has_old_timer)
        return verdict;
    if (verdict != VERDICT_RESULT) {
        pairing->prints_alone |= pairing->finished_us != 0;
        pairing->is_proven &= verdict == VERDICT_NO_LINE;
        return !pairing->finished_us ? verdict
               : has_old_timer       ? VERDICT_EVENT_LOOP
                                     : VERDICT_BACKGROUND;
    }
    pairing->finished_us = pairing->finished_us ? pairing->finished_us : now_us;
    pairing->is_proven |= now_us >= pairing->finished_us + PROOF_US;
    return pairing->is_proven ? VERDICT_RESULT : VERDICT_PENDING;
}

enum verdict pairing_judge(struct pairing *pairing, const struct activity *activity,
                           struct printed printed, int64_t now_us)
{
    if (pairing->finished_us)
        return conclude(pairing, printed, now_us);
    if (!activity->is_reading)
        return VERDICT_PENDING;
    if (!pairing->reading_us || !pairing->bytes != !printed.bytes)
        pairing->reading_us = now_us;
    pairing->bytes = printed.bytes;

    bool is_late = now_us >= pairing->reading_us + LINGER_US;
    bool has_timer = awaits_timer(pairing, activity, printed, now_us);

    if (!printed.bytes && (activity->has_foreground_work || activity->has_spinning_pool) &&
        !(is_late && pairing->has_background))
        return VERDICT_PENDING;
    if (!is_late && (activity->has_foreground_work || activity->has_network || has_timer))
        return VERDICT_PENDING;
    if (activity->has_network || (has_timer && pairing->awaits_all_timers && printed.bytes))
        return VERDICT_EVENT_LOOP;
    return conclude(pairing, printed, now_us);
}

/*
 * The kernel counts what each thread writes, but not where to. The background is cleared if the
 * foreground has written enough for the line, and the background's count does not point to it.
 */
bool pairing_suspects_background(const struct pairing *pairing, struct writes writes,
                                 bool background_has_ended, int64_t bytes)
{
    if (!writes.background && !background_has_ended && !pairing->prints_alone)
        return false;
    if (writes.foreground < bytes || writes.background == bytes)
        return true;
    return writes.foreground != bytes &&
           (background_has_ended || (pairing->prints_alone && writes.background > 0));
}
