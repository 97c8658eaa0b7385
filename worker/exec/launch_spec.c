#include "worker/exec/launch_spec.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "proto/model/gpu_vendor.h"
#include "worker/cgroup/job_cgroup.h"
#include "worker/exec/environment.h"
#include "worker/ipc/supervisor.h"

static void add_text(struct buffer *spec_bytes, blob text)
{
    buffer_add(spec_bytes, text.data, text.len);
    buffer_add(spec_bytes, "", 1);
}

static bool is_filtered(const struct launch_node *site)
{
    return site->filters_devices && gpus_have_files(site->gpus);
}

static bool is_assigned(const Assignment *assignment, const char *uuid)
{
    for (size_t i = 0; i < assignment->n_gpu_uuids; i++)
        if (strcmp(assignment->gpu_uuids[i], uuid) == 0)
            return true;
    return false;
}

/* Numbers where they are sure, since launchers parse them. CUDA counts only what it can open. */
static const char *cuda_name(struct arena *arena, const struct launch_node *site, const Gpu *gpu,
                             size_t position)
{
    const struct gpu *real = gpus_find(site->gpus, gpu->uuid);

    if (!real)
        return arena_printf(arena, "%u", gpu->index);
    if (real->probed->is_mig || (site->gpus->needs_uuids && !is_filtered(site)))
        return gpu->uuid;
    return arena_printf(arena, "%u", is_filtered(site) ? (uint32_t)position : real->ordinal);
}

static bool find_gpus(struct arena *arena, const Assignment *assignment,
                      const struct launch_node *site, struct given_gpus *given)
{
    size_t count = 0;

    *given = (struct given_gpus){"", "", "", ""};
    for (size_t i = 0; assignment->n_gpu_uuids && i < site->inventory->n_gpus; i++) {
        const Gpu *gpu = site->inventory->gpus[i];
        const char *comma = count ? "," : "";

        if (gpu->faulty || !is_assigned(assignment, gpu->uuid))
            continue;
        given->uuids = arena_printf(arena, "%s%s%s", given->uuids, comma, gpu->uuid);
        given->cuda_names = arena_printf(arena, "%s%s%s", given->cuda_names, comma,
                                         cuda_name(arena, site, gpu, count));
        given->indices = arena_printf(arena, "%s%s%u", given->indices, comma, gpu->index);
        given->model = gpu->model;
        count++;
    }
    return count == assignment->n_gpu_uuids;
}

static void add_cores(struct launch *launch, struct order_header *header, struct arena *arena,
                      const Assignment *assignment, const struct launch_node *site)
{
    const char **cards = ARENA_ARRAY(arena, const char *, site->gpus->count);
    AttemptRecord *record = launch->record;
    size_t card_count = 0;

    if (!site->cores->topology)
        return;
    for (size_t i = 0; i < site->gpus->count; i++)
        if (is_assigned(assignment, site->gpus->list[i].probed->uuid))
            cards[card_count++] = site->gpus->list[i].probed->bus_id;
    record->cores = ARENA_ARRAY(arena, uint32_t, assignment->cpus);
    record->n_cores = cores_take(site->cores, assignment->cpus, cards, card_count, record->cores);
    header->core_count = (uint32_t)record->n_cores;
    buffer_add(launch->spec_bytes, record->cores, record->n_cores * sizeof(uint32_t));
}

static void add_devices(struct buffer *spec_bytes, struct order_header *header,
                        const Assignment *assignment, const struct gpus *gpus)
{
    VEC(struct device_file) files = {0};
    const struct gpu_vendor *vendor = gpu_vendor();
    uint32_t majors[2] = {vendor->device_major};

    for (size_t i = 0; i < ARRAY_LEN(vendor->control_minors); i++)
        VEC_PUSH(files, (struct device_file){vendor->device_major, vendor->control_minors[i]});
    for (const struct gpu *gpu = gpus->list; gpu < gpus->list + gpus->count; gpu++) {
        for (size_t i = 0; i < gpu->probed->n_files; i++) {
            const DeviceFile *file = gpu->probed->files[i];

            /* The other is that of the MIG instances' files. */
            if (file->major != vendor->device_major)
                majors[1] = file->major;
            if (is_assigned(assignment, gpu->probed->uuid))
                VEC_PUSH(files, (struct device_file){file->major, file->minor});
        }
    }
    header->major_count = majors[1] ? 2 : 1;
    header->file_count = (uint32_t)files.len;
    buffer_add(spec_bytes, majors, header->major_count * sizeof(*majors));
    buffer_add(spec_bytes, files.items, files.len * sizeof(*files.items));
    VEC_FREE(files);
}

/* Reads the #! line as the kernel would, so that the script may lie on a noexec filesystem. */
static uint32_t add_interpreter(struct buffer *spec_bytes, struct arena *arena,
                                const JobContext *context)
{
    blob script = context->script;
    char *line = blob_text(arena, blob_of(script.data, MIN(script.len, PATH_MAX)));
    size_t len = strncmp(line, "#!", 2) == 0 ? strcspn(line, "\n") : 0;

    while (len > 2 && strchr(" \t", line[len - 1]))
        len--;
    if (len <= 2) {
        add_text(spec_bytes, blob_of_text(*context->interpreter            ? context->interpreter
                                          : access("/bin/bash", X_OK) == 0 ? "/bin/bash"
                                                                           : "/bin/sh"));
        return 1;
    }
    line[len] = '\0';
    line += 2 + strspn(line + 2, " \t");
    add_text(spec_bytes, blob_of_text(strsep(&line, " \t")));
    if (line)
        add_text(spec_bytes, blob_of_text(line + strspn(line, " \t")));
    return line ? 2 : 1;
}

static void add_command(struct buffer *spec_bytes, struct order_header *header, struct arena *arena,
                        const struct verified_job *job)
{
    const JobSpec *spec = job->spec;

    if (spec->replica_mode) {
        add_text(spec_bytes, blob_of_text("gpool-replica"));
        add_text(spec_bytes,
                 blob_of_text(spec->replica_mode == REPLICA_MODE__REPLICA_MODE_NATIVE ? "--native"
                              : spec->replica_mode == REPLICA_MODE__REPLICA_MODE_LINES_WITH_IDS
                                  ? "--ids"
                                  : "--lines"));
        header->argc = 2;
    }
    if (spec->logs_in && access("/bin/bash", X_OK) == 0) {
        static const char *const login[] = {"/bin/bash", "-lc", "exec \"$@\"", "gpool"};

        for (size_t i = 0; i < ARRAY_LEN(login); i++, header->argc++)
            add_text(spec_bytes, blob_of_text(login[i]));
    }
    if (job->context->script.len)
        header->script_arg = header->argc += add_interpreter(spec_bytes, arena, job->context);
    for (size_t i = 0; i < spec->n_argv; i++)
        add_text(spec_bytes, spec->argv[i]);
    header->argc += (uint32_t)spec->n_argv;
}

char *launch_output_path(struct arena *arena, const Assignment *assignment,
                         const struct verified_job *job, const char *node, int stream)
{
    struct job_names names = {assignment->id->job_id, assignment->position, job->user->name, node,
                              job->in_batch};

    return spec_output_path(arena, job->spec, stream, &names);
}

void launch_use_copy(struct buffer *spec_bytes)
{
    ((struct order_header *)spec_bytes->data)->in_copy = true;
}

static void add_files(struct launch *launch, struct order_header *header, struct arena *arena,
                      blob directory, const Assignment *assignment, const struct verified_job *job,
                      const struct launch_node *site)
{
    struct buffer *spec_bytes = launch->spec_bytes;
    const char *output = launch_output_path(arena, assignment, job, site->node, STREAM_OUT);
    const char *error = launch_output_path(arena, assignment, job, site->node, STREAM_ERR);

    header->streamed = job->spec->streamed;
    header->output_is_default = !job->spec->output.len;
    header->separate_stderr = *error ? strcmp(output, error) != 0 : !*output;
    add_text(spec_bytes, blob_of_text(output));
    add_text(spec_bytes, blob_of_text(header->separate_stderr ? error : ""));
    add_text(spec_bytes, blob_of_text(site->log));

    const char *notes = header->separate_stderr ? error : output;

    launch->record->uid = job->account->uid;
    launch->record->note_stream = header->separate_stderr;
    /* That note is added from outside any sandbox, where the path could mean another file. */
    if (*notes && !job->spec->streamed && !site->sandbox)
        launch->record->note_path = blob_of_text(
            *notes == '/' ? notes
                          : arena_printf(arena, "%s/%s", blob_text(arena, directory), notes));
}

/* Packed messages laid end to end read as one. */
static uint32_t add_credential(struct buffer *spec_bytes, const Assignment *assignment,
                               const struct verified_job *job)
{
    JobCredential rest = JOB_CREDENTIAL__INIT;
    JobTicket ticket = JOB_TICKET__INIT;
    size_t start = spec_bytes->len;

    if (assignment->connection_seed.len != KEY_BYTES || assignment->ticket_seal.len != HASH_BYTES)
        return 0;
    ticket.id = assignment->id;
    ticket.seal = assignment->ticket_seal;
    rest.ticket = &ticket;
    rest.connection_seed = assignment->connection_seed;
    buffer_add(spec_bytes, job->credential.data, job->credential.len);
    codec_append(spec_bytes, &rest);
    return (uint32_t)(spec_bytes->len - start);
}

static struct order_header header_for(const Assignment *assignment, const struct verified_job *job)
{
    const JobSpec *spec = job->spec;
    const Terminal *terminal = spec->terminal;

    return (struct order_header){
        .format = ORDER_FORMAT,
        .id = {assignment->id->job_id, assignment->id->epoch, assignment->id->serial},
        .mem_mib = assignment->mem_mib,
        .cpus = assignment->cpus,
        .lease_s = assignment->lease_s,
        .appends = spec->open_mode ? spec->open_mode == OPEN_MODE__OPEN_MODE_APPEND
                                   : assignment->attempts > 1,
        .wants_port = environment_wants_port(spec),
        .uid = job->account->uid,
        .gid = job->account->gid,
        .group_count = (uint32_t)job->account->group_count,
        .umask = environment_umask(job),
        .limits = environment_limits(job->context),
        .time_limit_s = spec->resources->time_limit_s ? spec->resources->time_limit_s
                        : assignment->terms           ? assignment->terms->time_limit_s
                                                      : 0,
        .signal = spec->signal ? spec->signal->number : 0,
        .signal_lead_s = spec->signal ? spec->signal->lead_s : 0,
        .signals_only_first = spec->signal && spec->signal->only_first_process,
        .is_replica = spec->replica_mode != REPLICA_MODE__REPLICA_MODE_NONE,
        .directory_unseen = spec->directory_unseen,
        .has_terminal = terminal != NULL,
        .takes_input = spec->takes_input,
        .rows = terminal ? (uint16_t)terminal->rows : 0,
        .columns = terminal ? (uint16_t)terminal->columns : 0,
    };
}

bool launch_prepare(struct launch *launch, struct arena *arena, const Assignment *assignment,
                    const struct verified_job *job, const struct launch_node *site)
{
    struct buffer *spec_bytes = launch->spec_bytes;
    const JobSpec *spec = job->spec;
    blob directory = spec->directory.len ? spec->directory : job->context->directory;
    struct order_header header = header_for(assignment, job);
    struct given_gpus gpus;

    if (!find_gpus(arena, assignment, site, &gpus))
        return false;
    launch->gpu_model = *gpus.model ? gpus.model : NULL;
    buffer_extend(spec_bytes, sizeof(header));
    buffer_add(spec_bytes, job->account->groups, header.group_count * sizeof(gid_t));
    add_cores(launch, &header, arena, assignment, site);
    if (is_filtered(site))
        add_devices(spec_bytes, &header, assignment, site->gpus);

    size_t texts_start = spec_bytes->len;

    add_text(spec_bytes, directory);
    add_files(launch, &header, arena, directory, assignment, job, site);
    add_text(spec_bytes, blob_of_text(site->node));
    add_text(spec_bytes, job->context->script);
    add_text(spec_bytes, job->context->script_folder);
    add_text(
        spec_bytes,
        blob_of_text(site->copy && *site->copy ? arena_printf(arena, "PWD=%s", site->copy) : ""));
    add_command(spec_bytes, &header, arena, job);
    header.envc = environment_write(
        spec_bytes, &(struct launch_context){arena, assignment, job, site, gpus, directory});
    header.text_bytes = (uint32_t)(spec_bytes->len - texts_start);
    header.credential_bytes = add_credential(spec_bytes, assignment, job);
    header.has_sandbox = site->sandbox != NULL;
    if (site->sandbox)
        buffer_add(spec_bytes, site->sandbox, sizeof(*site->sandbox));
    memcpy(spec_bytes->data, &header, sizeof(header));
    return true;
}
