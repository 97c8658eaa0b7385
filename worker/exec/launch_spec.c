#include "worker/exec/launch_spec.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/parse/rlimits.h"
#include "proto/model/gpu_vendor.h"
#include "proto/model/job_spec.h"
#include "worker/exec/environment.h"
#include "worker/ipc/supervisor.h"

static void add_string(struct buffer *list, blob text)
{
    buffer_add(list, text.data, text.len);
    buffer_add(list, "", 1);
}

static bool is_filtered(const struct launch_node *node)
{
    return node->filters_devices && gpus_have_files(node->gpus);
}

static bool is_assigned(const Assignment *assignment, const char *uuid)
{
    for (size_t i = 0; i < assignment->n_gpu_uuids; i++)
        if (strcmp(assignment->gpu_uuids[i], uuid) == 0)
            return true;
    return false;
}

/*
 * Uses GPU indices when they are unambiguous, because launchers expect integers; otherwise UUIDs.
 * CUDA numbers only the GPUs that it can open, so under a device filter they count from 0.
 */
static const char *visible_name(struct arena *arena, const struct launch_node *node, const Gpu *gpu,
                                size_t position)
{
    const struct gpu *real = gpus_find(node->gpus, gpu->uuid);

    if (!real)
        return arena_printf(arena, "%u", gpu->index);
    if (real->probed->is_mig || (node->gpus->needs_uuids && !is_filtered(node)))
        return gpu->uuid;
    return arena_printf(arena, "%u", is_filtered(node) ? (uint32_t)position : real->ordinal);
}

static bool find_gpus(struct arena *arena, const Assignment *assignment,
                      const struct launch_node *node, struct given_gpus *given)
{
    size_t count = 0;

    *given = (struct given_gpus){"", "", "", ""};
    for (size_t i = 0; assignment->n_gpu_uuids && i < node->inventory->n_gpus; i++) {
        const Gpu *gpu = node->inventory->gpus[i];
        const char *comma = count ? "," : "";

        if (gpu->faulty || !is_assigned(assignment, gpu->uuid))
            continue;
        given->uuids = arena_printf(arena, "%s%s%s", given->uuids, comma, gpu->uuid);
        given->visible_names = arena_printf(arena, "%s%s%s", given->visible_names, comma,
                                            visible_name(arena, node, gpu, count));
        given->indices = arena_printf(arena, "%s%s%u", given->indices, comma, gpu->index);
        given->model = gpu->model;
        count++;
    }
    return count == assignment->n_gpu_uuids;
}

static void set_cores(LaunchSpec *out, AttemptRecord *record, const struct launch_context *at)
{
    const struct launch_node *node = at->node;
    const char **cards = ARENA_ARRAY(at->arena, const char *, node->gpus->count);
    uint32_t cpus = at->assignment->cpus;
    size_t card_count = 0;

    if (!node->cores->topology)
        return;
    for (size_t i = 0; i < node->gpus->count; i++)
        if (is_assigned(at->assignment, node->gpus->list[i].probed->uuid))
            cards[card_count++] = node->gpus->list[i].probed->bus_id;
    out->cores = record->cores = ARENA_ARRAY(at->arena, uint32_t, cpus);
    out->n_cores = record->n_cores = cores_take(node->cores, cpus, cards, card_count, out->cores);
}

static void allow_device(LaunchSpec *out, struct arena *arena, uint32_t major, uint32_t minor)
{
    ARENA_NEW(arena, DeviceFile, file, DEVICE_FILE__INIT);

    file->major = major;
    file->minor = minor;
    out->allowed_devices[out->n_allowed_devices++] = file;
}

static void set_devices(LaunchSpec *out, const struct launch_context *at)
{
    const struct gpu_vendor *vendor = gpu_vendor();
    const struct gpus *gpus = at->node->gpus;
    uint32_t *majors = ARENA_ARRAY(at->arena, uint32_t, 2);
    size_t file_count = ARRAY_LEN(vendor->control_minors);

    for (size_t i = 0; i < gpus->count; i++)
        file_count += gpus->list[i].probed->n_files;
    out->allowed_devices = ARENA_ARRAY(at->arena, DeviceFile *, file_count);
    majors[0] = vendor->device_major;
    for (size_t i = 0; i < ARRAY_LEN(vendor->control_minors); i++)
        allow_device(out, at->arena, vendor->device_major, vendor->control_minors[i]);
    for (const struct gpu *gpu = gpus->list; gpu < gpus->list + gpus->count; gpu++) {
        for (size_t i = 0; i < gpu->probed->n_files; i++) {
            const DeviceFile *file = gpu->probed->files[i];

            /* The files of MIG instances have a second major. */
            if (file->major != vendor->device_major)
                majors[1] = file->major;
            if (is_assigned(at->assignment, gpu->probed->uuid))
                allow_device(out, at->arena, file->major, file->minor);
        }
    }
    out->filtered_majors = majors;
    out->n_filtered_majors = majors[1] ? 2 : 1;
}

/*
 * Reads the #! line as the kernel would, so that the script may lie on a noexec filesystem. Returns
 * how many arguments it has added.
 */
static uint32_t add_interpreter(struct buffer *list, struct arena *arena, const JobContext *context)
{
    blob script = context->script;
    char *line = blob_text(arena, blob_of(script.data, MIN(script.len, PATH_MAX)));
    size_t len = strncmp(line, "#!", 2) == 0 ? strcspn(line, "\n") : 0;

    while (len > 2 && strchr(" \t", line[len - 1]))
        len--;
    if (len <= 2) {
        add_string(list, blob_of_text(*context->interpreter            ? context->interpreter
                                      : access("/bin/bash", X_OK) == 0 ? "/bin/bash"
                                                                       : "/bin/sh"));
        return 1;
    }
    line[len] = '\0';
    line += 2 + strspn(line + 2, " \t");
    add_string(list, blob_of_text(strsep(&line, " \t")));
    if (line)
        add_string(list, blob_of_text(line + strspn(line, " \t")));
    return line ? 2 : 1;
}

/* Returns the index of the argument that stands for the job's script, or 0 if it has none. */
static uint32_t add_arguments(struct buffer *list, struct arena *arena,
                              const struct verified_job *job)
{
    const JobSpec *spec = job->spec;
    uint32_t count = 0, script_argument = 0;

    if (spec->replica_mode) {
        add_string(list, blob_of_text("gpool-replica"));
        add_string(list,
                   blob_of_text(spec->replica_mode == REPLICA_MODE__REPLICA_MODE_NATIVE ? "--native"
                                : spec->replica_mode == REPLICA_MODE__REPLICA_MODE_LINES_WITH_IDS
                                    ? "--ids"
                                    : "--lines"));
        count = 2;
    }
    if (spec->logs_in && access("/bin/bash", X_OK) == 0) {
        static const char *const login[] = {"/bin/bash", "-lc", "exec \"$@\"", "gpool"};

        for (size_t i = 0; i < ARRAY_LEN(login); i++, count++)
            add_string(list, blob_of_text(login[i]));
    }
    if (job->context->script.len)
        script_argument = count + add_interpreter(list, arena, job->context);
    for (size_t i = 0; i < spec->n_argv; i++)
        add_string(list, spec->argv[i]);
    return script_argument;
}

char *launch_output_path(struct arena *arena, const Assignment *assignment,
                         const struct verified_job *job, const char *node, int stream)
{
    struct job_names names = {assignment->id->job_id, assignment->position, job->user->name, node,
                              job->in_batch};

    return spec_output_path(arena, job->spec, stream, &names);
}

static void set_streams(LaunchSpec *out, const struct launch_context *at)
{
    const JobSpec *spec = at->job->spec;
    const char *node = at->node->name;
    char *output = launch_output_path(at->arena, at->assignment, at->job, node, STREAM_OUT);
    char *error = launch_output_path(at->arena, at->assignment, at->job, node, STREAM_ERR);

    out->separate_stderr = *error ? strcmp(output, error) != 0 : !*output;
    out->output_path = output;
    if (out->separate_stderr)
        out->error_path = error;
    out->log_path = (char *)at->node->log;
    out->appends = spec->open_mode ? spec->open_mode == OPEN_MODE__OPEN_MODE_APPEND
                                   : at->assignment->attempts > 1;
    out->output_is_default = !spec->output.len;
    out->streamed = spec->streamed;
    out->takes_input = spec->takes_input;
    if (spec->terminal) {
        out->has_terminal = true;
        out->rows = spec->terminal->rows;
        out->columns = spec->terminal->columns;
    }
}

/* Records where the worker writes the end reason if the job's supervisor cannot. */
static void record_note_path(AttemptRecord *record, const LaunchSpec *spec, struct arena *arena)
{
    const char *path = spec->separate_stderr ? spec->error_path : spec->output_path;

    record->uid = spec->uid;
    record->note_stream = spec->separate_stderr;
    /* The note is written from outside a sandbox, where the path could mean another file. */
    if (*path && !spec->streamed && !spec->sandbox.len)
        record->note_path =
            blob_of_text(*path == '/' ? path : arena_printf(arena, "%s/%s", spec->directory, path));
}

/* Completes the job's credential by appending to it, since protobuf merges adjacent messages. */
static void add_credential(struct buffer *packed, const Assignment *assignment,
                           const struct verified_job *job)
{
    JobCredential rest = JOB_CREDENTIAL__INIT;
    JobTicket ticket = JOB_TICKET__INIT;

    if (assignment->connection_seed.len != KEY_BYTES || assignment->ticket_seal.len != HASH_BYTES)
        return;
    ticket.id = assignment->id;
    ticket.seal = assignment->ticket_seal;
    rest.ticket = &ticket;
    rest.connection_seed = assignment->connection_seed;
    rest.home = (Recipient *)job->home;
    buffer_add(packed, job->credential.data, job->credential.len);
    codec_append(packed, &rest);
}

static void set_account(LaunchSpec *out, const struct launch_context *at)
{
    const struct verified_job *job = at->job;

    out->uid = job->account->uid;
    out->gid = job->account->gid;
    out->groups = job->account->groups;
    out->n_groups = (size_t)job->account->group_count;
    out->umask = environment_umask(job);
    out->soft_limits = ARENA_ARRAY(at->arena, SoftLimit *, job->context->n_limits);
    for (size_t i = 0; i < job->context->n_limits; i++) {
        ARENA_NEW(at->arena, SoftLimit, limit, SOFT_LIMIT__INIT);

        /* context_validate has refused unknown names. */
        limit->resource = (uint32_t)rlimit_of_name(job->context->limits[i]->name);
        limit->value = job->context->limits[i]->value;
        out->soft_limits[out->n_soft_limits++] = limit;
    }
    if (at->node->sandbox)
        out->sandbox = blob_of(at->node->sandbox, sizeof(*at->node->sandbox));
}

static void set_times(LaunchSpec *out, const Assignment *assignment, const JobSpec *spec)
{
    out->lease_s = assignment->lease_s;
    out->time_limit_s = job_time_limit_s(spec->resources, assignment->terms);
    if (spec->signal) {
        out->signal = spec->signal->number;
        out->signal_lead_s = spec->signal->lead_s;
        out->signals_only_first = spec->signal->only_first_process;
    }
}

/* Adds the command and the credential, whose bytes are kept only until the spec is packed. */
static void finish_and_pack(LaunchSpec *out, const struct launch_context *at, struct buffer *packed)
{
    const struct verified_job *job = at->job;
    struct buffer arguments = {0}, environment = {0}, credential = {0};

    out->script = blob_text(at->arena, job->context->script);
    out->script_folder = blob_text(at->arena, job->context->script_folder);
    out->script_argument = add_arguments(&arguments, at->arena, job);
    out->is_replica = job->spec->replica_mode != REPLICA_MODE__REPLICA_MODE_NONE;
    out->wants_port = environment_wants_port(job->spec);
    environment_write(&environment, at);
    add_credential(&credential, at->assignment, job);
    out->arguments = blob_of(arguments.data, arguments.len);
    out->environment = blob_of(environment.data, environment.len);
    out->credential = blob_of(credential.data, credential.len);
    codec_append(packed, out);
    buffer_free(&arguments);
    buffer_free(&environment);
    buffer_free(&credential);
}

bool launch_prepare(struct launch *launch, struct arena *arena, const Assignment *assignment,
                    const struct verified_job *job, const struct launch_node *node)
{
    const JobSpec *spec = job->spec;
    struct launch_context at = {arena, assignment, job, node,
                                .directory = spec->directory.len ? spec->directory
                                                                 : job->context->directory};
    LaunchSpec out = LAUNCH_SPEC__INIT;

    if (!find_gpus(arena, assignment, node, &at.gpus))
        return false;
    launch->gpu_model = *at.gpus.model ? at.gpus.model : NULL;
    out.job_id = assignment->id->job_id;
    out.epoch = assignment->id->epoch;
    out.serial = assignment->id->serial;
    out.node = (char *)node->name;
    out.directory = blob_text(arena, at.directory);
    out.copy = (char *)node->copy;
    out.directory_unseen = spec->directory_unseen;
    out.mem_mib = assignment->mem_mib;
    out.cpus = assignment->cpus;
    set_cores(&out, launch->record, &at);
    if (is_filtered(node))
        set_devices(&out, &at);
    set_account(&out, &at);
    set_streams(&out, &at);
    set_times(&out, assignment, spec);
    record_note_path(launch->record, &out, arena);
    finish_and_pack(&out, &at, launch->packed_spec);
    return true;
}

void launch_use_copy(struct buffer *packed_spec)
{
    LaunchSpec change = LAUNCH_SPEC__INIT;

    /* Protobuf merges adjacent messages, so the spec need not be unpacked. */
    change.in_copy = true;
    codec_append(packed_spec, &change);
}
