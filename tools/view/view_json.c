#include "tools/view/view_json.h"

#include <inttypes.h>
#include <string.h>

#include "tools/print/access.h"

static json_t *json_of_view_gpu(const GpuInfo *gpu)
{
    const GpuCondition *condition = gpu->condition;
    json_t *out = json_object();

    json_set(out, "index", json_integer(gpu->gpu->index));
    json_set(out, "uuid", json_text_or_null(gpu->gpu->uuid));
    json_set(out, "model", json_text_or_null(gpu->gpu->model));
    json_set(out, "state", json_string(view_gpu_state_names[view_gpu_state(gpu)]));
    json_set(out, "job", json_count_or_null(gpu->job_id));
    json_set(out, "user", json_text_or_null(gpu->user));
    json_set(out, "percent", json_of_sample(condition ? condition->percent : -1));
    json_set(out, "used_mib", json_of_sample(condition ? condition->used_mib : -1));
    json_set(out, "mem_mib", json_count_or_null(gpu->gpu->mem_mib));
    json_set(out, "fault", json_text_or_null(condition ? condition->fault : ""));
    json_set_access(out, gpu->access);
    return out;
}

static json_t *json_of_view_node(const struct view_node *node)
{
    json_t *out = json_object(), *gpus = json_array();

    for (size_t i = 0; i < node->gpu_count; i++)
        json_array_append_new(gpus, json_of_view_gpu(node->gpus[i]));
    json_set(out, "name", json_text_or_null(node->info->name));
    json_set(out, "site", json_text_or_null(node->info->site));
    json_set(out, "state", json_string(node_state_name(node->info)));
    json_set(out, "reason", json_text_or_null(node->info->reason));
    json_set_access(out, node->info->access);
    json_set(out, "gpus", gpus);
    return out;
}

static json_t *json_of_view_job(const struct view *view, const struct view_job *job)
{
    bool runs = job->place.section == SECTION_RUNNING;
    json_t *out = json_object();

    json_set(out, "id", json_integer((json_int_t)job->place.id));
    json_set(out, "user", json_text_or_null(job->user));
    json_set(out, "name", json_text_or_null(job->name));
    json_set(out, "array_index", job->in_array ? json_integer(job->index) : json_null());
    json_set(out, "state", json_string(runs ? "RUNNING" : "PENDING"));
    json_set(out, "ordinal", json_count_or_null(job->ordinal));
    json_set(out, "reason", json_text_or_null(job->reason));
    json_set(out, "node", json_text_or_null(runs ? job->node : ""));
    json_set(out, "gpus", json_integer(job->gpus));
    json_set(out, "gpu_model", json_text_or_null(job->gpu_model));
    json_set(out, "time_limit_s", json_count_or_null(job->time_limit_s));
    json_set(out, "submitted_at", json_of_time(job->submitted_us));
    json_set(out, "started_at", json_of_time(runs ? job->started_us : 0));
    json_set(out, "elapsed_s",
             runs ? json_integer(view_job_ran_us(view, job) / SECOND_US) : json_null());
    return out;
}

static bool matches_search(const struct view_job *job, const char *search)
{
    char id[24];

    if (strcasestr(job->user, search) || strcasestr(job->name, search) ||
        strcasestr(job->node, search))
        return true;
    snprintf(id, sizeof(id), "%" PRIu64, job->place.id);
    return strstr(id, search) != NULL;
}

json_t *view_json_build(const struct view *view, const char *search, size_t most_jobs)
{
    json_t *out = json_object(), *nodes = json_array(), *jobs = json_array(),
           *gpu_counts = json_object();
    size_t found = 0;

    VEC_EACH (node, view->nodes)
        json_array_append_new(nodes, json_of_view_node(node));
    for (size_t i = 0; i < view->jobs.len; i++)
        if (matches_search(view->queue[i], search) && found++ < most_jobs)
            json_array_append_new(jobs, json_of_view_job(view, view->queue[i]));
    for (int state = 0; state < GPU_STATE_COUNT; state++)
        json_set(gpu_counts, view_gpu_state_names[state],
                 json_integer((json_int_t)view->gpus_by_state[state]));
    json_set(out, "now", json_of_time(view_now_us(view)));
    json_set(out, "warning", json_text_or_null(view->warning));
    json_set(out, "running", json_integer((json_int_t)view->running));
    json_set(out, "waiting", json_integer((json_int_t)view->waiting));
    json_set(out, "gpus", gpu_counts);
    json_set(out, "free_gpus_elsewhere", json_integer((json_int_t)view->free_gpus_elsewhere));
    json_set(out, "nodes", nodes);
    json_set(out, "jobs_found", json_integer((json_int_t)found));
    json_set(out, "jobs", jobs);
    return out;
}
