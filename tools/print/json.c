#include "tools/print/json.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "proto/model/cost.h"
#include "proto/model/money.h"
#include "proto/model/names.h"
#include "tools/print/access.h"
#include "tools/print/job_terms.h"

json_t *json_of_bytes(blob bytes)
{
    struct arena arena = {0};
    char *text = blob_text(&arena, bytes);

    text_repair(text);

    json_t *value = json_string(text);

    arena_free(&arena);
    return value;
}

json_t *json_bytes_or_null(blob bytes)
{
    return bytes.len ? json_of_bytes(bytes) : json_null();
}

json_t *json_count_or_null(uint64_t count)
{
    return count ? json_integer((json_int_t)count) : json_null();
}

json_t *json_of_money(int64_t amount)
{
    return json_string(money_format(amount).text);
}

json_t *json_of_time(int64_t time_us)
{
    return time_us ? json_real((double)time_us / (double)SECOND_US) : json_null();
}

json_t *json_of_texts(char *const *texts, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_of_bytes(blob_of_text(texts[i])));
    return list;
}

/* Drops the site from NAME@SITE, because the site has a field of its own. */
static json_t *json_of_name(const char *full_name)
{
    return json_text_or_null(name_split(full_name).name);
}

json_t *json_of_blobs(const blob *all, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_of_bytes(all[i]));
    return list;
}

void json_set_command(json_t *object, const blob *argv, size_t argc, blob directory, blob output,
                      blob error)
{
    json_set(object, "command", json_of_blobs(argv, argc));
    json_set(object, "directory", json_of_bytes(directory));
    json_set(object, "output", json_bytes_or_null(output));
    json_set(object, "error", json_bytes_or_null(error));
}

json_t *json_of_sample(int64_t value)
{
    return value < 0 ? json_null() : json_integer(value);
}

static json_t *json_of_usage(const Usage *usage)
{
    if (!usage)
        return json_null();

    json_t *out = json_object();

    json_set(out, "cpu_s",
             usage->cpu_us < 0 ? json_null()
                               : json_real((double)usage->cpu_us / (double)SECOND_US));
    json_set(out, "mem_mib", json_of_sample(usage->mem_mib));
    json_set(out, "peak_mem_mib", json_of_sample(usage->peak_mem_mib));
    json_set(out, "gpu_mem_mib", json_of_sample(usage->gpu_mem_mib));
    json_set(out, "peak_gpu_mem_mib", json_of_sample(usage->peak_gpu_mem_mib));
    json_set(out, "gpu_percent", json_of_sample(usage->gpu_percent));
    json_set(out, "mean_gpu_percent", json_of_sample(usage->mean_gpu_percent));
    return out;
}

static json_t *json_of_earlier(const JobInfo *job)
{
    json_t *list = json_array();

    for (size_t i = 0; i < job->n_earlier && job->earlier[i]->record; i++) {
        const JobRecord *record = job->earlier[i]->record;
        json_t *out = json_object();

        json_set(out, "node", json_of_name(job->earlier[i]->node));
        json_set(out, "site", json_text_or_null(job->earlier[i]->site));
        json_set(out, "state", json_string(job_state_name(record->state)));
        json_set(out, "reason", json_text_or_null(record->reason));
        json_set(out, "ended_by", json_text_or_null(record->ended_by));
        json_set(out, "started_at", json_of_time(record->started_us));
        json_set(out, "ended_at", json_of_time(record->ended_us));
        json_set(out, "cost", json_of_money(cost_until(record, NEVER_US)));
        json_array_append_new(list, out);
    }
    return list;
}

json_t *json_of_job(const JobInfo *job)
{
    const JobRecord *record = job->record;
    const Resources *wanted = job->resources;
    Terms terms = job_info_terms(job);
    const char *model = *record->gpu_model ? record->gpu_model : wanted->gpu_model;
    json_t *out = json_object();

    json_set(out, "id", json_integer((json_int_t)job->id));
    json_set(out, "user", json_of_name(job->user));
    json_set(out, "user_site", json_text_or_null(job->user_site));
    json_set(out, "name", json_of_bytes(blob_of_text(job->name)));
    json_set(out, "state", json_string(job_state_name(record->state)));
    json_set(out, "reason", json_text_or_null(record->reason));
    json_set(out, "ended_by", json_text_or_null(record->ended_by));
    json_set(out, "ordinal", json_count_or_null(job->ordinal));
    json_set(out, "partition", json_text_or_null(*terms.partition ? terms.partition : model));
    json_set(out, "qos", json_text_or_null(terms.qos));
    json_set(out, "account", json_text_or_null(terms.account));
    json_set(out, "priority", json_integer(record->priority));
    json_set(out, "preemptible", json_boolean(wanted->preemptible));
    json_set(out, "site", json_text_or_null(job->site));
    json_set(out, "node", json_of_name(job->node));
    json_set(out, "gpus", json_integer(wanted->gpus));
    json_set(out, "gpu_model", json_text_or_null(model));
    json_set(out, "gpu_uuids", json_of_texts(record->gpu_uuids, record->n_gpu_uuids));
    json_set(out, "cpus", json_count_or_null(record->cpus ? record->cpus : wanted->cpus));
    json_set(out, "mem_mib",
             json_count_or_null(record->mem_mib ? record->mem_mib : wanted->mem_mib));
    json_set(out, "time_limit_s", json_count_or_null(terms.time_limit_s));
    json_set(out, "exit_code", record->exited ? json_integer(record->exit_code) : json_null());
    json_set(out, "attempts", json_integer(record->attempts));
    json_set(out, "unreachable", json_boolean(job->unreachable));
    json_set(out, "submitted_at", json_of_time(job->submitted_us));
    json_set(out, "started_at", json_of_time(record->started_us));
    json_set(out, "ended_at", json_of_time(record->ended_us));
    json_set(out, "cost", json_of_money(job->cost));
    json_set(out, "warning", json_text_or_null(job->warning));
    json_set(out, "comment", json_text_or_null(job->comment));
    json_set(out, "group_id", json_count_or_null(job->group_id));
    json_set(out, "array_task_id", job->in_array ? json_integer(job->index) : json_null());
    json_set(out, "usage", json_of_usage(record->usage));
    json_set(out, "has_outputs", json_boolean(record->has_outputs));
    if (job->n_argv) {
        json_set_command(out, job->argv, job->n_argv, job->directory, job->output, job->error);
        json_set(out, "earlier_attempts", json_of_earlier(job));
    }
    return out;
}

json_t *json_of_quote(const Quote *quote)
{
    if (!quote)
        return json_null();
    return json_pack("{sosososo}", "currency", json_text_or_null(quote->currency), "least_per_hour",
                     json_of_money(quote->least_per_hour), "most_per_hour",
                     json_of_money(quote->most_per_hour), "most_in_all",
                     quote->most_in_all < 0 ? json_null() : json_of_money(quote->most_in_all));
}

const char *node_state_name(const NodeInfo *node)
{
    return !node->reachable ? "unreachable" : node->closed ? "draining" : "up";
}

json_t *json_of_node(const NodeInfo *node)
{
    const Inventory *inventory = node->inventory;
    json_t *out = json_object();

    json_set(out, "name", json_of_name(node->name));
    json_set(out, "site", json_text_or_null(node->site));
    json_set(out, "state", json_string(node_state_name(node)));
    json_set(out, "reason", json_text_or_null(node->reason));
    json_set(out, "cpus", json_integer(inventory->cpus));
    json_set(out, "mem_mib", json_integer((json_int_t)inventory->mem_mib));
    json_set(out, "gpus", json_integer((json_int_t)inventory->n_gpus));
    json_set(out, "free_cpus", json_integer(node->free_cpus));
    json_set(out, "free_mem_mib", json_integer((json_int_t)node->free_mem_mib));
    json_set(out, "free_gpus", json_integer(node->free_gpus));
    json_set(out, "unused_gpus", json_integer(node->unused_gpus));
    json_set_access(out, node->access);
    json_set(out, "jobs", json_integer(node->jobs));
    json_set(out, "declared",
             json_boolean(inventory->cpus_declared || inventory->mem_declared ||
                          (inventory->n_gpus && inventory->gpus[0]->declared)));
    json_set(out, "no_shared_fs", json_boolean(inventory->no_shared_files));
    json_set(out, "note", json_text_or_null(inventory->note));
    json_set(out, "sandbox_fault", json_text_or_null(inventory->sandbox_fault));
    json_set(out, "not_enforced", json_of_texts(inventory->unenforced, inventory->n_unenforced));
    return out;
}

const char *gpu_state_name(const GpuInfo *gpu)
{
    if (gpu->gpu->faulty)
        return "faulty";
    return gpu->job_id                                   ? "allocated"
           : gpu->condition && gpu->condition->n_foreign ? "foreign"
                                                         : access_state_name(gpu->access);
}

static void set_condition(json_t *object, const GpuCondition *condition)
{
    json_t *foreign = json_array();

    for (size_t i = 0; condition && i < condition->n_foreign; i++) {
        const ForeignUse *use = condition->foreign[i];
        json_t *out = json_object();

        json_set(out, "account", json_text_or_null(use->account));
        json_set(out, "pid", json_count_or_null(use->pid));
        json_set(out, "program", json_text_or_null(use->program));
        json_set(out, "mem_mib", json_of_sample(use->mem_mib));
        json_array_append_new(foreign, out);
    }
    json_set(object, "used_mem_mib", json_of_sample(condition ? condition->used_mib : -1));
    json_set(object, "percent", json_of_sample(condition ? condition->percent : -1));
    json_set(object, "fault", json_text_or_null(condition ? condition->fault : ""));
    json_set(object, "foreign", foreign);
}

json_t *json_of_gpu(const GpuInfo *gpu)
{
    json_t *out = json_object();

    json_set(out, "uuid", json_text_or_null(gpu->gpu->uuid));
    json_set(out, "model", json_text_or_null(gpu->gpu->model));
    json_set(out, "mem_mib", json_count_or_null(gpu->gpu->mem_mib));
    json_set(out, "node", json_of_name(gpu->node));
    json_set(out, "site", json_text_or_null(gpu->site));
    json_set(out, "index", json_integer(gpu->gpu->index));
    json_set(out, "state", json_string(gpu_state_name(gpu)));
    json_set(out, "job", json_count_or_null(gpu->job_id));
    json_set(out, "user", json_of_name(gpu->user));
    json_set(out, "user_site", json_text_or_null(gpu->user_site));
    json_set(out, "declared", json_boolean(gpu->gpu->declared));
    json_set(out, "unreachable", json_boolean(!gpu->reachable));
    json_set_access(out, gpu->access);
    set_condition(out, gpu->condition);
    return out;
}
