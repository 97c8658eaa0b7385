/* `gpool why` prints the broker's explanation of why a job waits, and when it should start. */
#include <inttypes.h>

#include "base/clock.h"
#include "tools/gpool/commands.h"
#include "tools/print/json.h"
#include "tools/submit/arguments.h"
#include "tools/submit/group_counts.h"

static const char *headline(struct arena *arena, const JobInfo *job)
{
    const JobRecord *record = job->record;

    if (record->state == JOB_STATE__PENDING)
        return arena_printf(arena, "Job %" PRIu64 " is waiting (%s).", job->id, record->reason);
    if (record->state == JOB_STATE__RUNNING)
        return arena_printf(
            arena, "Job %" PRIu64 " is not waiting: it has been running on %s since %s.%s%s",
            job->id, job->node, format_zoned_moment(record->started_us).text,
            job->unreachable ? " That node is unreachable." : "",
            *record->reason ? arena_printf(arena, " It is being stopped (%s).", record->reason)
                            : "");
    return arena_printf(arena, "Job %" PRIu64 " is not waiting: it ended as %s%s.", job->id,
                        job_state_name(record->state),
                        *record->reason ? arena_printf(arena, " (%s)", record->reason) : "");
}

static void print_outlook(struct context *context, const Explanation *why)
{
    int64_t wait_us = why->expected_start_us - clock_wall_us() - context->client.clock_offset_us;

    if (why->expected_start_us)
        printf("Expected start: about %s (in %s), if other jobs run to their time limits.\n",
               format_zoned_moment(why->expected_start_us).text,
               format_duration((uint64_t)(MAX(wait_us, 0) / SECOND_US)).text);
    else
        puts("Expected start: unknown, because it waits for something with no set end, such as a "
             "job "
             "without a time limit.");
    for (size_t i = 0; i < why->n_would_start; i++)
        print_text_line(arena_printf(&context->arena, "%s with: %s",
                                     i ? "Or" : "It would start now", why->would_start[i]));
    if (!why->n_would_start)
        puts("No smaller request would start now.");
}

static json_t *json_of_explanation(const Explanation *why)
{
    json_t *out = json_of_job(why->job);

    json_set(out, "explanation", json_of_texts(why->lines, why->n_lines));
    json_set(out, "jobs_ahead", json_integer((json_int_t)why->jobs_ahead));
    json_set(out, "jobs_ahead_estimated", json_boolean(why->jobs_ahead_estimated));
    json_set(out, "expected_start_at", json_of_time(why->expected_start_us));
    json_set(out, "would_start_with", json_of_texts(why->would_start, why->n_would_start));
    return out;
}

int command_why(struct context *context, int argc, char **argv)
{
    static const struct flag flags[] = {JSON_FLAG};
    static const struct usage usage = {
        "gpool why",
        "[--json] ID",
        "Say why a job is waiting and when it should start. If it would start now at another site\n"
        "or with a smaller request, say with which options. For an array or batch, the first\n"
        "waiting job is explained.",
        "gpool why 12",
        flags,
        ARRAY_LEN(flags)};
    const char *as_json = NULL;
    JobRef ref = job_ref_parse(&usage, flags_parse(&usage, argc, argv, &as_json, 1, 1).words[0]);
    const Message *reply =
        context_ask(context, MESSAGE_OF(WHY, why, &ref), MESSAGE__BODY_EXPLANATION);

    if (!reply || !(job_info_is_whole(reply->explanation->job) ||
                    FAIL(&context->error, "the broker's reply is not understood; upgrade gpool")))
        return context_fail(context);

    const Explanation *why = reply->explanation;

    if (as_json) {
        json_print(json_of_explanation(why));
        return EXIT_SUCCESS;
    }
    print_text_line(headline(&context->arena, why->job));
    if (why->job->record->state != JOB_STATE__PENDING)
        group_counts_print(context, &ref, why->job);
    for (size_t i = 0; i < why->n_lines; i++)
        print_text_line(why->lines[i]);
    if (why->job->n_turn)
        print_outlook(context, why);
    return EXIT_SUCCESS;
}
