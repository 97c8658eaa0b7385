#include "worker/launch.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "worker/supervisor/order.h"

typedef VEC(const char *) words;

static void add_text(struct buffer *order, blob text)
{
    buffer_add(order, text.data, text.len);
    buffer_add(order, "", 1);
}

static bool gpu_variables(struct arena *arena, const Assignment *assignment,
                          const Inventory *inventory, words *variables)
{
    const char *uuids = "", *indices = "";

    for (size_t i = 0; i < assignment->n_gpu_uuids; i++) {
        size_t at = 0;

        while (at < inventory->n_gpus &&
               strcmp(inventory->gpus[at]->uuid, assignment->gpu_uuids[i]) != 0)
            at++;
        if (at == inventory->n_gpus || i >= inventory->n_gpus)
            return false;
        uuids = arena_printf(arena, "%s%s%s", uuids, i ? "," : "", inventory->gpus[at]->uuid);
        indices = arena_printf(arena, "%s%s%u", indices, i ? "," : "", inventory->gpus[at]->index);
    }
    VEC_PUSH(*variables, arena_printf(arena, "GPOOL_GPU_UUIDS=%s", uuids));
    /* Numbers, since launchers parse them; and always set, since unset shows every GPU. */
    VEC_PUSH(*variables, arena_printf(arena, "CUDA_VISIBLE_DEVICES=%s", indices));
    VEC_PUSH(*variables, "CUDA_DEVICE_ORDER=PCI_BUS_ID");
    return true;
}

/* A name without '=' only removes the submitter's variable. */
static void job_variables(struct arena *arena, const Assignment *assignment,
                          const struct admitted *job, const char *node, words *variables)
{
    uint64_t id = assignment->id->job_id;

    VEC_PUSH(*variables, arena_printf(arena, "GPOOL_JOB_ID=%" PRIu64, id));
    VEC_PUSH(*variables, arena_printf(arena, "GPOOL_NODE=%s", node));
    VEC_PUSH(*variables, arena_printf(arena, "GPOOL_CPUS=%u", assignment->cpus));
    VEC_PUSH(*variables, arena_printf(arena, "GPOOL_MEM_MIB=%" PRIu64, assignment->mem_mib));
    if (job->spec->n_array) {
        VEC_PUSH(*variables,
                 arena_printf(arena, "GPOOL_ARRAY_JOB_ID=%" PRIu64, id - assignment->position));
        VEC_PUSH(*variables, arena_printf(arena, "GPOOL_ARRAY_TASK_ID=%u",
                                          spec_array_index(job->spec, assignment->position)));
    } else {
        VEC_PUSH(*variables, "GPOOL_ARRAY_JOB_ID");
        VEC_PUSH(*variables, "GPOOL_ARRAY_TASK_ID");
    }
    /* Under another account, the submitter's values of these would mislead. */
    if (strcmp(job->account->name, job->context->account) != 0) {
        VEC_PUSH(*variables, arena_printf(arena, "USER=%s", job->account->name));
        VEC_PUSH(*variables, arena_printf(arena, "LOGNAME=%s", job->account->name));
        VEC_PUSH(*variables, arena_printf(arena, "HOME=%s", job->account->home));
    }
}

static bool is_replaced(blob variable, const words *own)
{
    VEC_EACH (each, *own) {
        if (!variable.len || variable.data[0] != (uint8_t) * *each)
            continue;

        size_t len = strcspn(*each, "=");

        if (variable.len > len && variable.data[len] == '=' &&
            memcmp(variable.data, *each, len) == 0)
            return true;
    }
    return false;
}

static uint32_t add_environment(struct buffer *order, const JobContext *context, const words *own)
{
    uint32_t count = 0;

    for (size_t i = 0; i < context->n_environment; i++) {
        if (!is_replaced(context->environment[i], own)) {
            add_text(order, context->environment[i]);
            count++;
        }
    }
    VEC_EACH (each, *own) {
        if (strchr(*each, '=')) {
            add_text(order, blob_of_text(*each));
            count++;
        }
    }
    return count;
}

/* Reads the #! line as the kernel would, so that the script may lie on a noexec filesystem. */
static uint32_t add_interpreter(struct buffer *order, struct arena *arena, blob script)
{
    char *line = blob_text(arena, blob_of(script.data, MIN(script.len, PATH_MAX)));
    size_t len = strncmp(line, "#!", 2) == 0 ? strcspn(line, "\n") : 0;

    while (len > 2 && strchr(" \t", line[len - 1]))
        len--;
    if (len <= 2) {
        add_text(order, blob_of_text(access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh"));
        return 1;
    }
    line[len] = '\0';
    line += 2 + strspn(line + 2, " \t");
    add_text(order, blob_of_text(strsep(&line, " \t")));
    if (line)
        add_text(order, blob_of_text(line + strspn(line, " \t")));
    return line ? 2 : 1;
}

static void add_files(struct buffer *order, struct order_header *header, struct arena *arena,
                      const Assignment *assignment, const struct admitted *job,
                      const struct launch_site *site)
{
    struct job_names names = {assignment->id->job_id, assignment->position, job->user, site->node,
                              job->in_batch};
    const char *output = spec_output_path(arena, job->spec, STREAM_OUT, &names);
    const char *error = spec_output_path(arena, job->spec, STREAM_ERR, &names);

    header->streamed = job->spec->streamed;
    header->output_is_default = !job->spec->output.len;
    header->separate_stderr = *error ? strcmp(output, error) != 0 : !*output;
    add_text(order, blob_of_text(output));
    add_text(order, blob_of_text(header->separate_stderr ? error : ""));
    add_text(order, blob_of_text(site->log));
}

bool launch_order(struct buffer *order, struct arena *arena, const Assignment *assignment,
                  const struct admitted *job, const struct launch_site *site)
{
    const JobSpec *spec = job->spec;
    blob directory = spec->directory.len ? spec->directory : job->context->directory;
    struct order_header header = {
        .format = SUPERVISOR_FORMAT,
        .attempt = assignment->id->attempt,
        .job_id = assignment->id->job_id,
        .uid = job->account->uid,
        .gid = job->account->gid,
        .group_count = (uint32_t)job->account->group_count,
        .umask = job->context->umask,
        .time_limit_s = spec->resources->time_limit_s,
    };
    words variables = {0};

    if (!gpu_variables(arena, assignment, site->inventory, &variables))
        return false;
    job_variables(arena, assignment, job, site->node, &variables);
    VEC_PUSH(variables, arena_printf(arena, "PWD=%s", blob_text(arena, directory)));
    buffer_extend(order, sizeof(header));
    buffer_add(order, job->account->groups, header.group_count * sizeof(gid_t));

    size_t texts_start = order->len;

    add_text(order, directory);
    add_files(order, &header, arena, assignment, job, site);
    add_text(order, blob_of_text(site->node));
    add_text(order, job->context->script);
    if (job->context->script.len)
        header.script_arg = add_interpreter(order, arena, job->context->script);
    for (size_t i = 0; i < spec->n_argv; i++)
        add_text(order, spec->argv[i]);
    header.argc = header.script_arg + (uint32_t)spec->n_argv;
    header.envc = add_environment(order, job->context, &variables);
    header.text_bytes = (uint32_t)(order->len - texts_start);
    memcpy(order->data, &header, sizeof(header));
    VEC_FREE(variables);
    return true;
}
