#include "worker/libexec/replica/pairing.h"

#include "base/clock.h"

/* What is still busy this long after a task's line may print another, or may never end. */
#define LINGER_US (10 * SECOND_US)
/* A new thread that has printed no line yet, or a timer that the task has set, gets this long. */
#define LONG_LINGER_US (30 * SECOND_US)
/* A program that polls its input is not seen reading in every sample. This gap is allowed. */
#define POLL_GAP_US SECOND_US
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

/* With background activity, silence and a first result are each trusted only after a delay. */
static enum verdict conclude(struct pairing *pairing, const struct activity *activity,
                             struct printed printed, int64_t now_us)
{
    enum verdict verdict = count_lines(printed);
    bool has_old_timer = pairing->old_timer_us != NEVER_US;

    if (!pairing->has_background && !has_old_timer)
        return verdict;
    if (pairing->finished_us && printed.bytes != pairing->bytes) {
        pairing->prints_alone = true;
        pairing->is_proven = false;
        return has_old_timer ? VERDICT_EVENT_LOOP : VERDICT_BACKGROUND;
    }
    if (verdict != VERDICT_RESULT && verdict != VERDICT_NO_LINE) {
        pairing->is_proven = false;
        return verdict;
    }
    pairing->finished_us = pairing->finished_us ? pairing->finished_us : now_us;

    bool has_stayed_silent = now_us >= pairing->finished_us + PROOF_US;

    if (verdict == VERDICT_NO_LINE)
        return has_stayed_silent ? VERDICT_NO_LINE_YET : VERDICT_PENDING;
    if (!pairing->is_proven && activity->has_diverted_background)
        return now_us < pairing->finished_us + LINGER_US ? VERDICT_PENDING : VERDICT_DIVERTED;
    pairing->is_proven |= has_stayed_silent;
    return pairing->is_proven ? VERDICT_RESULT : VERDICT_PENDING;
}

enum verdict pairing_judge(struct pairing *pairing, const struct activity *activity,
                           struct printed printed, int64_t now_us)
{
    if (pairing->finished_us)
        return conclude(pairing, activity, printed, now_us);
    if (!activity->is_reading)
        return VERDICT_PENDING;
    if (now_us > pairing->last_read_us + POLL_GAP_US || !pairing->bytes != !printed.bytes)
        pairing->reading_us = now_us;
    pairing->last_read_us = now_us;
    pairing->bytes = printed.bytes;

    int64_t waited_us = now_us - pairing->reading_us;
    bool has_timer = awaits_timer(pairing, activity, printed, now_us);

    if (!printed.bytes && activity->has_woken_work)
        return VERDICT_PENDING;
    if (!printed.bytes && activity->has_foreground_work)
        return waited_us < LONG_LINGER_US ? VERDICT_PENDING : VERDICT_SILENT_THREAD;
    if (has_timer || activity->has_outside_source)
        return waited_us < (has_timer && !pairing->awaits_all_timers ? LONG_LINGER_US : LINGER_US)
                   ? VERDICT_PENDING
                   : VERDICT_EVENT_LOOP;
    if (activity->has_foreground_work && waited_us < LINGER_US)
        return VERDICT_PENDING;
    if (activity->has_foreground_work && count_lines(printed) == VERDICT_RESULT) {
        pairing->is_proven = false;
        return VERDICT_LINGERING;
    }
    return conclude(pairing, activity, printed, now_us);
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
