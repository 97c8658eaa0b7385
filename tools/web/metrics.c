#include "tools/web/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse/units.h"
#include "base/text.h"
#include "proto/model/job_spec.h"
#include "tools/print/json.h"

#define MIB 1048576.0
/* Takes each label's name, followed by its value. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct family {
    struct buffer *out;
    const char *name;
};

static struct family family_start(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP gpool_%s %s\n# TYPE gpool_%s %s\n", name, help, name,
                  strstr(name, "_total") ? "counter" : "gauge");
    return (struct family){out, name};
}

static void add_label_value(struct buffer *out, const char *text)
{
    char escaped[1024];

    text_escape(escaped, sizeof(escaped), text);
    for (const char *at = escaped; *at; at++) {
        if (*at == '\\' || *at == '"')
            buffer_add_text(out, "\\");
        buffer_add(out, at, 1);
    }
}

static void sample(struct family family, const char *const *labels, double value)
{
    buffer_printf(family.out, "gpool_%s", family.name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buffer_printf(family.out, "%s%s=\"", i ? "," : "{", labels[i]);
        add_label_value(family.out, labels[i + 1]);
        buffer_add_text(family.out, labels[i + 2] ? "\"" : "\"}");
    }
    buffer_printf(family.out, " %.15g\n", value);
}

static void write_nodes(struct buffer *out, const struct view *view)
{
    static const char *const states[] = {"up", "draining", "unreachable"};
    struct family family = family_start(out, "node_state", "1 for the state that a node is in.");

    VEC_EACH (node, view->nodes)
        for (size_t i = 0; i < ARRAY_LEN(states); i++)
            sample(family,
                   LABELS("site", node->info->site, "node", node->info->name, "state", states[i]),
                   strcmp(states[i], node_state_name(node->info)) == 0);
    family = family_start(out, "gpus",
                          "GPUs by state. Idle ones are allocated, but unused. Free ones would "
                          "start a job of the user who runs gpool web.");
    VEC_EACH (node, view->nodes) {
        unsigned counts[GPU_STATE_COUNT] = {0};

        for (size_t i = 0; i < node->gpu_count; i++)
            counts[view_gpu_state(node->gpus[i])]++;
        for (int state = 0; node->gpu_count && state < GPU_STATE_COUNT; state++)
            sample(family,
                   LABELS("site", node->info->site, "node", node->info->name, "state",
                          view_gpu_state_names[state]),
                   counts[state]);
    }
}

/* Each of these three returns a negative number if the reading is unknown. */
static double utilization(const GpuInfo *gpu)
{
    return gpu->condition ? (double)gpu->condition->percent / 100 : -1;
}

static double used_bytes(const GpuInfo *gpu)
{
    return gpu->condition ? (double)gpu->condition->used_mib * MIB : -1;
}

static double all_bytes(const GpuInfo *gpu)
{
    return gpu->gpu->mem_mib ? (double)gpu->gpu->mem_mib * MIB : -1;
}

static void write_readings(struct family family, const struct view *view,
                           double (*reading)(const GpuInfo *gpu))
{
    VEC_EACH (node, view->nodes)
        for (GpuInfo **gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++)
            if (reading(*gpu) >= 0)
                sample(family,
                       LABELS("site", (*gpu)->site, "node", (*gpu)->node, "uuid", (*gpu)->gpu->uuid,
                              "model", (*gpu)->gpu->model),
                       reading(*gpu));
}

static void write_gpu_jobs(struct family family, const struct view *view)
{
    VEC_EACH (node, view->nodes)
        for (GpuInfo **gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++) {
            const struct view_job *job = view_job(view, (*gpu)->job_id);
            struct short_text id;

            snprintf(id.text, sizeof(id.text), "%" PRIu64, (*gpu)->job_id);
            if (job)
                sample(family,
                       LABELS("node", (*gpu)->node, "uuid", (*gpu)->gpu->uuid, "job_id", id.text,
                              "user", job->user, "name", job->name),
                       1);
        }
}

static void write_jobs(struct buffer *out, const struct view *view)
{
    struct family family = family_start(out, "jobs", "Unfinished jobs.");
    int64_t now_us = view_now_us(view), oldest_us = now_us;

    sample(family, LABELS("state", "RUNNING"), (double)view->running);
    sample(family, LABELS("state", "PENDING"), (double)view->waiting);
    family = family_start(out, "jobs_ended_total", "Jobs that ended since the broker's start.");
    for (JobState state = JOB_STATE__COMPLETED; state < ARRAY_LEN(view->ended); state++)
        sample(family, LABELS("state", job_state_name(state)), (double)view->ended[state]);
    if (view->lacks_jobs)
        return;
    VEC_EACH (job, view->jobs)
        if (job->place.section == SECTION_WAITING)
            oldest_us = MIN(oldest_us, job->submitted_us);
    sample(
        family_start(out, "longest_wait_seconds", "The longest wait so far of a job in the queue."),
        NULL, (double)(now_us - oldest_us) / (double)SECOND_US);
    family = family_start(out, "user_jobs", "A user's unfinished jobs.");
    VEC_EACH (user, view->users) {
        sample(family, LABELS("user", user->name, "state", "RUNNING"), user->running);
        sample(family, LABELS("user", user->name, "state", "PENDING"), user->waiting);
    }
    family = family_start(out, "user_gpus", "GPUs that a user's jobs hold.");
    VEC_EACH (user, view->users)
        sample(family, LABELS("user", user->name), user->gpus);
}

void metrics_write(struct buffer *out, const struct view *view)
{
    sample(family_start(out, "broker_up", "1 while the broker answers."), NULL, view != NULL);
    if (!view)
        return;
    write_nodes(out, view);
    write_readings(family_start(out, "gpu_utilization_ratio", "How busy a GPU is, from 0 to 1."),
                   view, utilization);
    write_readings(family_start(out, "gpu_memory_used_bytes", "A GPU's memory in use."), view,
                   used_bytes);
    write_readings(family_start(out, "gpu_memory_bytes", "All of a GPU's memory."), view,
                   all_bytes);
    write_gpu_jobs(family_start(out, "gpu_job_info", "The job that holds a GPU."), view);
    write_jobs(out, view);
}
