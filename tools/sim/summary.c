#include "tools/sim/summary.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "tools/print/json_out.h"

/* The usual bound in "bounded slowdown". It keeps the shortest jobs from deciding the mean. */
#define LEAST_RUN_S 10.0
enum {
    MOST_CAUSES_SAID = 5
};

uint32_t result_units(const struct replay *replay, const struct job_result *result)
{
    return replay->trace->has_gpus ? result->gpus : result->cpus;
}

uint32_t node_units(const struct replay *replay, const struct replay_node *node)
{
    return replay->trace->has_gpus ? node->gpus : node->cpus;
}

double replay_capacity(const struct replay *replay)
{
    double units = 0;

    VEC_EACH (node, replay->nodes)
        units += node_units(replay, node);
    return MAX(units, 1);
}

/* The means are sums until `average` is called. */
static void add_job(struct figures *sum, const struct replay *replay, size_t place)
{
    const struct job_result *result = &replay->results[place];
    double wait_s = MAX(result->start_s - replay->trace->jobs.items[place].arrival_s, 0),
           run_s = result->end_s - result->start_s;

    sum->jobs++;
    sum->timed_out += result->timed_out;
    sum->mean_wait_s += wait_s;
    sum->max_wait_s = MAX(sum->max_wait_s, wait_s);
    sum->mean_completion_s += wait_s + run_s;
    sum->mean_bounded_slowdown += MAX((wait_s + run_s) / MAX(run_s, LEAST_RUN_S), 1);
    sum->unit_hours += run_s / 3600 * result_units(replay, result);
}

static void average(struct figures *sum)
{
    double jobs = (double)MAX(sum->jobs, 1);

    sum->mean_wait_s /= jobs;
    sum->mean_completion_s /= jobs;
    sum->mean_bounded_slowdown /= jobs;
}

/* A job with the text that it is grouped by: the cause if it was skipped, or else its user. */
struct grouped_job {
    bool is_skipped;
    const char *text;
    size_t place;
};

static int by_text(const void *a, const void *b)
{
    const struct grouped_job *x = a, *y = b;
    int order = x->is_skipped != y->is_skipped ? COMPARE(x->is_skipped, y->is_skipped)
                                               : strverscmp(x->text, y->text);

    return order ? order : COMPARE(x->place, y->place);
}

static int commonest_first(const void *a, const void *b)
{
    const struct skipped *x = a, *y = b;

    return x->jobs != y->jobs ? COMPARE(y->jobs, x->jobs) : strcmp(x->cause, y->cause);
}

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median_user_wait_s(const struct summary *summary)
{
    size_t count = summary->users.len;
    double *waits = xcalloc(count + 1, sizeof(double));

    for (size_t i = 0; i < count; i++)
        waits[i] = summary->users.items[i].mean_wait_s;
    qsort(waits, count, sizeof(double), by_value);

    double median = count ? (waits[(count - 1) / 2] + waits[count / 2]) / 2 : 0;

    free(waits);
    return median;
}

static void count_job(struct summary *summary, const struct replay *replay,
                      const struct grouped_job *job, bool is_new)
{
    if (job->is_skipped) {
        if (is_new)
            VEC_PUSH(summary->causes,
                     (struct skipped){job->text, 0, replay->trace->jobs.items[job->place].line});
        summary->causes.items[summary->causes.len - 1].jobs++;
        summary->skipped++;
        return;
    }
    if (is_new)
        VEC_PUSH(summary->users, (struct figures){job->text});
    add_job(&summary->users.items[summary->users.len - 1], replay, job->place);
    add_job(&summary->all, replay, job->place);
    summary->makespan_s = MAX(summary->makespan_s, replay->results[job->place].end_s);
}

static void time_batches(struct summary *summary, const struct replay *replay)
{
    const struct trace_job *jobs = replay->trace->jobs.items;

    for (size_t first = 0, end; first < replay->trace->jobs.len; first = end) {
        double end_s = replay->results[first].end_s;

        for (end = first + 1;
             end < replay->trace->jobs.len && trace_share_batch(&jobs[first], &jobs[end]); end++)
            end_s = MAX(end_s, replay->results[end].end_s);
        if (end - first > 1 && end_s > 0)
            summary->mean_batch_s += (end_s - jobs[first].arrival_s - summary->mean_batch_s) /
                                     (double)++summary->batches;
    }
}

struct summary summary_of(const struct replay *replay)
{
    size_t count = replay->trace->jobs.len;
    struct grouped_job *jobs = xcalloc(count, sizeof(*jobs));
    struct summary summary = {0};

    for (size_t i = 0; i < count; i++) {
        const char *skip_cause = replay->results[i].skip_cause;

        jobs[i] = (struct grouped_job){
            skip_cause != NULL, skip_cause ? skip_cause : replay->trace->jobs.items[i].user, i};
    }
    qsort(jobs, count, sizeof(*jobs), by_text);
    for (size_t i = 0; i < count; i++)
        count_job(&summary, replay, &jobs[i],
                  !i || jobs[i].is_skipped != jobs[i - 1].is_skipped ||
                      strcmp(jobs[i].text, jobs[i - 1].text) != 0);
    free(jobs);
    average(&summary.all);
    VEC_EACH (user, summary.users)
        average(user);
    if (summary.causes.len)
        qsort(summary.causes.items, summary.causes.len, sizeof(struct skipped), commonest_first);
    summary.median_user_wait_s = median_user_wait_s(&summary);
    time_batches(&summary, replay);
    if (summary.makespan_s > 0)
        summary.utilization =
            summary.all.unit_hours * 3600 / replay_capacity(replay) / summary.makespan_s;
    return summary;
}

void summary_free(struct summary *summary)
{
    VEC_FREE(summary->users);
    VEC_FREE(summary->causes);
}

static json_t *json_of_figures(const struct figures *figures, bool has_gpus)
{
    return json_pack("{sIsIsfsfsfsfsf}", "jobs", (json_int_t)figures->jobs, "timed_out",
                     (json_int_t)figures->timed_out, "mean_wait_s", figures->mean_wait_s,
                     "max_wait_s", figures->max_wait_s, "mean_completion_s",
                     figures->mean_completion_s, "mean_bounded_slowdown",
                     figures->mean_bounded_slowdown, has_gpus ? "gpu_hours" : "core_hours",
                     figures->unit_hours);
}

json_t *json_of_summary(const struct summary *summary, bool has_gpus)
{
    json_t *out = json_of_figures(&summary->all, has_gpus), *users = json_array(),
           *causes = json_array();

    VEC_EACH (user, summary->users) {
        json_t *each = json_pack("{so}", "user", json_text_or_null(user->name));

        json_object_update_new(each, json_of_figures(user, has_gpus));
        json_array_append_new(users, each);
    }
    VEC_EACH (each, summary->causes)
        json_array_append_new(causes, json_pack("{sosI}", "cause", json_text_or_null(each->cause),
                                                "jobs", (json_int_t)each->jobs));
    json_set(out, "mean_batch_s",
             summary->batches ? json_real(summary->mean_batch_s) : json_null());
    json_object_update_new(out, json_pack("{sfsfsfsIsoso}", "median_user_wait_s",
                                          summary->median_user_wait_s, "makespan_s",
                                          summary->makespan_s, "utilization", summary->utilization,
                                          "skipped", (json_int_t)summary->skipped, "skipped_causes",
                                          causes, "users", users));
    return out;
}

void summary_mention_skipped(const struct summary *summary, const char *label)
{
    uint64_t left = summary->skipped;

    for (size_t i = 0; i < MIN(summary->causes.len, MOST_CAUSES_SAID); i++) {
        const struct skipped *each = &summary->causes.items[i];

        log_line("%s: skipped %" PRIu64 " job%s, the first at line %u: %s", label, each->jobs,
                 plural(each->jobs), each->first_line, each->cause);
        left -= each->jobs;
    }
    if (left)
        log_line("%s: skipped %" PRIu64 " more, for causes that --json lists", label, left);
}

struct short_text format_span(double seconds)
{
    static const struct {
        double least_s, worth_s;
        const char *name;
    } units[] = {{2 * 86400, 86400, "d"}, {7200, 3600, "h"}, {120, 60, "min"}, {0, 1, "s"}};
    struct short_text out;
    size_t i = 0;

    while (i < ARRAY_LEN(units) - 1 && seconds < units[i].least_s)
        i++;
    snprintf(out.text, sizeof(out.text), "%.1f %s", seconds / units[i].worth_s, units[i].name);
    return out;
}
