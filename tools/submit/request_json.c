#include "tools/submit/request_json.h"

#include "tools/jobspec/slurm_forms.h"
#include "tools/print/json.h"

static json_t *json_of_dependencies(const JobSpec *spec)
{
    json_t *list = json_array();

    for (size_t i = 0; i < spec->n_dependencies; i++) {
        const Dependency *each = spec->dependencies[i];

        json_array_append_new(list,
                              json_pack("{sssososi}", "kind", dependency_kind_name(each->kind),
                                        "id", json_count_or_null(each->job_id), "task",
                                        each->has_index ? json_integer(each->index) : json_null(),
                                        "delay_s", (int)each->delay_s));
    }
    return list;
}

static void set_terms(json_t *out, const JobSpec *spec)
{
    const Resources *wanted = spec->resources;
    const WarningSignal *signal = spec->signal;

    json_set(out, "qos", json_text_or_null(wanted->qos));
    json_set(out, "account", json_text_or_null(wanted->account));
    json_set(out, "max_price",
             wanted->has_max_price ? json_of_money(wanted->max_price) : json_null());
    json_set(out, "preemptible", json_boolean(wanted->preemptible));
    json_set(out, "nice", json_integer(spec->nice));
    json_set(out, "deadline", json_of_time(spec->deadline_us));
    json_set(out, "array_throttle", json_count_or_null(spec->throttle));
    json_set(out, "dependencies", json_of_dependencies(spec));
    json_set(out, "any_dependency", json_boolean(spec->any_dependency));
    json_set(out, "signal",
             signal
                 ? json_pack("{sisisb}", "number", (int)signal->number, "lead_s",
                             (int)signal->lead_s, "first_process_only", signal->only_first_process)
                 : json_null());
}

json_t *json_of_request(const JobSpec *spec, const JobContext *context)
{
    const Resources *wanted = spec->resources;
    json_t *out = json_object(), *estimates = json_object(), *array = json_array();

    for (size_t i = 0; i < wanted->n_estimates; i++)
        json_set(estimates,
                 *wanted->estimates[i]->gpu_model ? wanted->estimates[i]->gpu_model : "*",
                 json_integer(wanted->estimates[i]->seconds));
    for (uint32_t i = 0, count = spec->n_array ? spec_task_count(spec) : 0; i < count; i++)
        json_array_append_new(array, json_integer(spec_array_index(spec, i)));
    json_set(out, "name", json_of_bytes(blob_of_text(spec->name)));
    json_set(out, "gpus", json_count_or_null(wanted->gpus));
    json_set(out, "gpu_model", json_text_or_null(wanted->gpu_model));
    json_set(out, "gpu_mem_mib", json_count_or_null(wanted->gpu_mem_mib));
    json_set(out, "cpus", json_count_or_null(wanted->cpus));
    json_set(out, "mem_mib",
             wanted->all_mem ? json_integer(0) : json_count_or_null(wanted->mem_mib));
    json_set(out, "time_limit_s", json_count_or_null(wanted->time_limit_s));
    json_set(out, "estimate_s", wanted->n_estimates ? json_incref(estimates) : json_null());
    json_set(out, "partition", json_text_or_null(wanted->partition));
    json_set(out, "sites",
             spec->n_sites       ? json_of_texts(spec->sites, spec->n_sites)
             : spec->is_portable ? json_pack("[s]", ANY_SITE)
                                 : json_null());
    json_set(out, "array", spec->n_array ? json_incref(array) : json_null());
    json_set(out, "hold", json_boolean(spec->hold));
    json_set(out, "exclusive", json_boolean(wanted->all_cpus));
    json_set(out, "nodes", json_text_or_null(wanted->nodes));
    json_set(out, "excluded_nodes", json_text_or_null(wanted->excluded_nodes));
    json_set(out, "constraint", json_text_or_null(wanted->constraint));
    json_set(out, "comment", json_text_or_null(spec->comment));
    json_set(out, "requeue", json_boolean(spec->max_attempts > 1));
    set_terms(out, spec);
    json_set_command(out, spec->argv, spec->n_argv,
                     spec->directory.len ? spec->directory : context->directory, spec->output,
                     spec->error);
    json_set(out, "env", json_of_blobs(spec->variables, spec->n_variables));
    json_set(out, "fetch", json_of_blobs(spec->fetch, spec->n_fetch));
    json_set(out, "send",
             context->manifest ? json_pack("{sIsI}", "files", (json_int_t)context->manifest->files,
                                           "bytes", (json_int_t)context->manifest->bytes)
                               : json_null());
    json_set(out, "script", json_bytes_or_null(context->script));
    json_decref(estimates);
    json_decref(array);
    return out;
}
