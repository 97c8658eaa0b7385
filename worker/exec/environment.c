#include "worker/exec/environment.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "proto/model/gpu_vendor.h"
#include "proto/model/job_socket.h"
#include "proto/tasks/access_token.h"
#include "worker/exec/mpi_defaults.h"

#define PRELUDE "job-prelude.bash"

/*
 * The variables that gpool sets, which replace the submitter's. A name without '=' sets nothing,
 * and only removes the submitter's variable of that name.
 */
struct variables {
    struct arena *arena;
    VEC(const char *) all;
};

#define SET(own, ...) VEC_PUSH((own)->all, arena_printf((own)->arena, __VA_ARGS__))
#define SET_TEXT(own, text) VEC_PUSH((own)->all, text)

/* The value of the last variable that starts with `prefix`, which is NAME=, or NULL. */
static const char *value_in(struct arena *arena, const blob *all, size_t count, const char *prefix)
{
    while (count-- > 0)
        if (blob_starts_with(all[count], prefix))
            return blob_text(arena, all[count]) + strlen(prefix);
    return NULL;
}

static const char *submitted_value(const struct launch_context *at, const char *prefix)
{
    const struct verified_job *job = at->job;
    const char *asked = value_in(at->arena, job->spec->variables, job->spec->n_variables, prefix);

    return asked || !job->has_environment ? asked
                                          : value_in(at->arena, job->context->environment,
                                                     job->context->n_environment, prefix);
}

bool environment_wants_port(const JobSpec *spec)
{
    for (size_t i = 0; i < spec->n_variables; i++)
        if (blob_starts_with(spec->variables[i], "MASTER_PORT="))
            return false;
    return true;
}

static bool is_replaced(blob variable, const struct variables *own)
{
    const uint8_t *end = variable.len ? memchr(variable.data, '=', variable.len) : NULL;
    size_t len = end ? (size_t)(end - variable.data) : 0;

    VEC_EACH (each, own->all)
        if (len && (uint8_t)(*each)[0] == variable.data[0] &&
            strncmp(*each, (const char *)variable.data, len) == 0 && strcspn(*each, "=") == len)
            return true;
    return false;
}

static void set_unless_set(struct variables *own, blob variable)
{
    if (!is_replaced(variable, own))
        SET_TEXT(own, blob_text(own->arena, variable));
}

static void set_gpool(const struct launch_context *at, struct variables *own)
{
    const Assignment *assignment = at->assignment;
    const JobSpec *spec = at->job->spec;
    uint64_t id = assignment->id->job_id;

    SET(own, "GPOOL_GPU_UUIDS=%s", at->gpus.uuids);
    /* This is set even for a job without GPUs, which would otherwise see them all. */
    SET(own, "%s=%s", gpu_vendor()->visible_devices_variable, at->gpus.visible_names);
    SET(own, JOB_GPUS_VARIABLE "=%s", at->gpus.visible_names);
    SET(own, JOB_GPU_NUMBERS_VARIABLE "=%s", at->gpus.indices);
    SET_TEXT(own, gpu_vendor()->device_order_setting);
    SET(own, "GPOOL_JOB_ID=%" PRIu64, id);
    SET(own, "GPOOL_ATTEMPT=%u", assignment->attempts);
    SET(own, "GPOOL_NODE=%s", at->node->name);
    SET(own, "GPOOL_CPUS=%u", assignment->cpus);
    SET(own, "GPOOL_MEM_MIB=%" PRIu64, assignment->mem_mib);
    if (spec->n_array) {
        SET(own, "GPOOL_ARRAY_JOB_ID=%" PRIu64, id - assignment->position);
        SET(own, "GPOOL_ARRAY_TASK_ID=%u", spec_array_index(spec, assignment->position));
    } else {
        SET_TEXT(own, "GPOOL_ARRAY_JOB_ID");
        SET_TEXT(own, "GPOOL_ARRAY_TASK_ID");
    }
    SET(own, "PWD=%s", blob_text(own->arena, at->directory));
    SET_TEXT(own, at->node->mark);
    SET_TEXT(own, JOB_SOCKET_VARIABLE);
    if (environment_wants_port(spec))
        SET_TEXT(own, "MASTER_PORT");
    /* Any other job has the variable removed, so that it cannot inherit a replica's key. */
    if (spec->replica_mode) {
        struct service_key key = service_key_of(at->node->member, assignment->id);

        SET_TEXT(own, service_key_variable(own->arena, &key));
    } else {
        SET_TEXT(own, SERVICE_KEY_VARIABLE);
    }
}

static void set_account(const struct launch_context *at, struct variables *own)
{
    const struct verified_job *job = at->job;

    /* If the job runs under another account, the submitter's values would be wrong. */
    if (!job->has_environment || strcmp(job->account->name, job->context->account) != 0) {
        SET(own, "USER=%s", job->account->name);
        SET(own, "LOGNAME=%s", job->account->name);
        SET(own, "HOME=%s", job->account->home);
    }
    if (job->spec->terminal && *job->spec->terminal->type)
        SET(own, "TERM=%s", job->spec->terminal->type);
}

/* Puts gpool's Slurm front ends on a script's PATH, ahead of any real srun or sbatch. */
static void set_path(const struct launch_context *at, struct variables *own)
{
    const char *folder = at->job->context->script.len ? at->node->front_ends : NULL;

    /* bash would print an error in every job whose account cannot read the prelude. */
    if (folder && !at->node->front_ends_are_public && at->job->account->uid != geteuid())
        folder = NULL;

    const char *path = at->job->has_environment || at->job->spec->is_portable
                           ? submitted_value(at, "PATH=")
                           : NULL;

    if (!path && !at->job->has_environment)
        path = getenv("PATH");
    path = path ? path : "/usr/local/bin:/usr/bin:/bin";
    if (folder && !(text_starts_with(path, folder) && path[strlen(folder)] == ':'))
        SET(own, "PATH=%s:%s", folder, path);
    else if (!at->job->has_environment)
        SET(own, "PATH=%s", path);
    if (!folder)
        return;

    const char *earlier = submitted_value(at, "BASH_ENV=");

    SET(own, "BASH_ENV=%.*s" PRELUDE, (int)(path_base(folder) - folder), folder);
    if (earlier && strcmp(path_base(earlier), PRELUDE) != 0)
        SET(own, "GPOOL_BASH_ENV=%s", earlier);
}

static void set_slurm_array(const struct launch_context *at, struct variables *own)
{
    const JobSpec *spec = at->job->spec;
    uint32_t count = spec_task_count(spec), position = at->assignment->position;

    SET(own, "SLURM_ARRAY_JOB_ID=%" PRIu64, at->assignment->id->job_id - position);
    SET(own, "SLURM_ARRAY_TASK_ID=%u", spec_array_index(spec, position));
    SET(own, "SLURM_ARRAY_TASK_COUNT=%u", count);
    SET(own, "SLURM_ARRAY_TASK_MIN=%u", spec_array_index(spec, 0));
    SET(own, "SLURM_ARRAY_TASK_MAX=%u", spec_array_index(spec, count - 1));
}

static void set_slurm_share(const struct launch_context *at, struct variables *own)
{
    const Assignment *assignment = at->assignment;
    const JobSpec *spec = at->job->spec;
    const Terms *terms = assignment->terms;
    const char *host = at->node->host ? at->node->host : at->node->name;

    SET(own, "SLURM_JOB_NODELIST=%s", host);
    SET(own, "SLURM_NODELIST=%s", host);
    SET(own, "SLURMD_NODENAME=%s", at->node->name);
    SET(own, "SLURM_TOPOLOGY_ADDR=%s", at->node->name);
    SET(own, "SLURM_JOB_PARTITION=%s",
        partition_word(own->arena, terms ? terms->partition : "", at->gpus.model));
    SET(own, "SLURM_CPUS_ON_NODE=%u", assignment->cpus);
    SET(own, "SLURM_JOB_CPUS_PER_NODE=%u", assignment->cpus);
    if (assignment->n_gpu_uuids) {
        SET(own, "SLURM_JOB_GPUS=%s", at->gpus.indices);
        if (spec->streamed)
            SET(own, "SLURM_STEP_GPUS=%s", at->gpus.indices);
        SET(own, "SLURM_GPUS_ON_NODE=%zu", assignment->n_gpu_uuids);
    }
    if (terms && *terms->qos)
        SET(own, "SLURM_JOB_QOS=%s", terms->qos);
    for (size_t i = 0; i < spec->n_slurm_variables; i++)
        if (blob_starts_with(spec->slurm_variables[i], "SLURM_"))
            set_unless_set(own, spec->slurm_variables[i]);
    if (!value_in(own->arena, spec->slurm_variables, spec->n_slurm_variables,
                  "SLURM_TASKS_PER_NODE="))
        SET(own, "SLURM_TASKS_PER_NODE=%u", assignment->cpus);
    if (value_in(own->arena, spec->slurm_variables, spec->n_slurm_variables, "SLURM_MEM_PER_"))
        return;
    if (spec->resources->mem_mib || spec->resources->all_mem)
        SET(own, "SLURM_MEM_PER_NODE=%" PRIu64, assignment->mem_mib);
    else
        SET(own, "SLURM_MEM_PER_CPU=%" PRIu64, assignment->mem_mib / MAX(assignment->cpus, 1));
}

static void set_slurm(const struct launch_context *at, struct variables *own)
{
    static const char *const constants[] = {"SLURM_JOB_NUM_NODES=1",
                                            "SLURM_NNODES=1",
                                            "SLURM_NODEID=0",
                                            "SLURM_PROCID=0",
                                            "SLURM_LOCALID=0",
                                            "SLURM_GTIDS=0",
                                            "SLURM_PRIO_PROCESS=0",
                                            "SLURM_NODE_ALIASES=(null)",
                                            "SLURM_TOPOLOGY_ADDR_PATTERN=node"};
    const struct verified_job *job = at->job;

    for (size_t i = 0; i < ARRAY_LEN(constants); i++)
        SET_TEXT(own, constants[i]);
    SET(own, "SLURM_JOB_ID=%" PRIu64, at->assignment->id->job_id);
    SET(own, "SLURM_JOBID=%" PRIu64, at->assignment->id->job_id);
    SET(own, "SLURM_JOB_NAME=%s", job->spec->name);
    SET(own, "SLURM_JOB_USER=%s", job->account->name);
    SET(own, "SLURM_JOB_UID=%u", (unsigned)job->account->uid);
    SET(own, "SLURM_JOB_GID=%u", (unsigned)job->account->gid);
    SET(own, "SLURM_SUBMIT_DIR=%s", blob_text(own->arena, job->context->directory));
    SET(own, "SLURM_SUBMIT_HOST=%s", job->context->host);
    SET(own, "SLURM_CLUSTER_NAME=%s", at->node->site);
    if (at->assignment->attempts > 1)
        SET(own, "SLURM_RESTART_COUNT=%u", at->assignment->attempts - 1);
    if (job->spec->n_array)
        set_slurm_array(at, own);
    set_slurm_share(at, own);
}

static void set_mpi(const struct launch_context *at, struct variables *own)
{
    for (size_t i = 0; i < ARRAY_LEN(mpi_defaults); i++)
        if (!submitted_value(at, mpi_defaults[i][0]))
            SET(own, "%s%s", mpi_defaults[i][0], mpi_defaults[i][1]);
}

static void set_batch(const struct launch_context *at, struct variables *own)
{
    const char *host = at->node->host ? at->node->host : at->node->name;

    set_unless_set(own, blob_of_text("ENVIRONMENT=BATCH"));
    set_unless_set(own, blob_of_text(arena_printf(own->arena, "HOSTNAME=%s", host)));
    if (!submitted_value(at, "TMPDIR="))
        SET_TEXT(own, "TMPDIR=/tmp");
}

/* When one job submits another, these variables describe the first and must not be inherited. */
static bool is_of_another_job(blob variable)
{
    return (blob_starts_with(variable, "SLURM_") && !blob_starts_with(variable, "SLURM_CONF=")) ||
           blob_starts_with(variable, "PET_MASTER_PORT=") ||
           blob_starts_with(variable, STEP_PMI_VARIABLE "=") ||
           blob_starts_with(variable, STEP_PMIX_VARIABLE "=");
}

void environment_write(struct buffer *list, const struct launch_context *at)
{
    const struct verified_job *job = at->job;
    struct variables own = {at->arena};
    bool is_from_job = submitted_value(at, "SLURM_JOB_ID=") != NULL;

    set_gpool(at, &own);
    set_account(at, &own);
    set_path(at, &own);
    set_slurm(at, &own);
    set_mpi(at, &own);
    for (size_t i = job->spec->n_variables; i-- > 0;)
        set_unless_set(&own, job->spec->variables[i]);
    if (job->context->script.len && !job->spec->streamed)
        set_batch(at, &own);
    for (size_t i = 0; job->has_environment && i < job->context->n_environment; i++) {
        blob variable = job->context->environment[i];

        if ((is_from_job && is_of_another_job(variable)) || is_replaced(variable, &own))
            continue;
        buffer_add(list, variable.data, variable.len);
        buffer_add(list, "", 1);
    }
    VEC_EACH (each, own.all) {
        if (strchr(*each, '='))
            buffer_add(list, *each, strlen(*each) + 1);
    }
    VEC_FREE(own.all);
}

/*
 * A guest's files are closed to the node's own users. A private copy is closed to them as a whole,
 * so the files in it get the modes that they would have on any other node.
 */
mode_t environment_umask(const struct verified_job *job)
{
    mode_t others = S_IRWXG | S_IRWXO;
    bool runs_in_copy = job->spec->is_portable && job->context->manifest;

    return job->account->is_guest && !runs_in_copy ? others : job->context->umask & others;
}
