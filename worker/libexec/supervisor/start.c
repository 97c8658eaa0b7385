#include "worker/libexec/supervisor/start.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/spawn.h"
#include "worker/libexec/supervisor/credentials.h"
#include "worker/libexec/supervisor/guest.h"
#include "worker/libexec/supervisor/inheritance.h"
#include "worker/libexec/supervisor/limits.h"
#include "worker/libexec/supervisor/script.h"
#include "worker/libexec/supervisor/spawn.h"
#include "worker/sandbox/private_ipc.h"

static enum status_phase enter_directory(struct job *job, struct error *error)
{
    const char *directory = job->directory, *node = job->spec->node;

    if (chdir(directory) == 0 &&
        (!job->sandbox.init || (job->directory_fd = open(".", O_PATH | O_CLOEXEC)) >= 0))
        return STATUS_STARTED;

    /* If a guest may not enter the directory, it is someone else's that has the same path. */
    bool is_missing = !job->spec->in_copy && (errno == ENOENT || job->sandbox.init);

    if (errno == ENOENT)
        error_set(error,
                  "the directory %s does not exist on node %s; create it there, or choose another "
                  "with -D",
                  directory, node);
    else
        error_set(error, "cannot enter the directory %s on node %s: %s; choose another with -D",
                  directory, node, strerror(errno));
    return !is_missing                   ? STATUS_LAUNCH_FAILED
           : job->spec->directory_unseen ? STATUS_BAD_DIRECTORY
                                         : STATUS_NO_DIRECTORY;
}

/* A job can run without its default output file, and `warning` then says so. */
static bool open_outputs(struct job *job, struct error *warning, struct error *error)
{
    struct output *out = &job->outputs[0], *err = &job->outputs[1];

    if (!output_open_file(out, job->spec->output_path, job->spec->appends, error)) {
        if (!job->spec->output_is_default)
            return false;
        error_set(warning, "%s; the output is only in 'gpool logs'", error->text);
    }
    return output_open_file(err, job->spec->error_path, job->spec->appends, error);
}

static bool make_pipes(struct job *job, struct error *error)
{
    return output_open_pipe(&job->outputs[0], job->spec->uid, error) &&
           (!job->spec->separate_stderr ||
            output_open_pipe(&job->outputs[1], job->spec->uid, error));
}

/* Call it before taking on the job's account, which may be unable to enter gpool's folder. */
static bool open_replica(struct job *job, struct error *error)
{
    struct path program;

    if (!spawn_find_program(job->argv[0], &program, error))
        return false;
    /* A guest under the worker's own account gets the sandbox's read-only view of the program. */
    job->replica_fd = job->sandbox.namespaces.is_rootless
                          ? job_open(job, program.text, O_PATH | O_CLOEXEC)
                          : open(program.text, O_PATH | O_CLOEXEC);
    return job->replica_fd >= 0 || FAIL(error, "cannot open %s: %s", program.text, strerror(errno));
}

struct file_opening {
    struct job *job;
    struct error *error, output_warning, tmpdir_warning;
    enum status_phase phase;
};

static void open_files(void *context)
{
    struct file_opening *opening = context;
    struct job *job = opening->job;

    if ((opening->phase = enter_directory(job, opening->error)) != STATUS_STARTED)
        return;
    if (!script_place(job, opening->error))
        opening->phase = errno == ENOSPC || errno == EROFS || errno == EIO ? STATUS_NOT_STARTED
                                                                           : STATUS_LAUNCH_FAILED;
    else if (!open_outputs(job, &opening->output_warning, opening->error))
        opening->phase = errno == ENOSPC || errno == EDQUOT ? STATUS_NO_ROOM : STATUS_LAUNCH_FAILED;
    else
        inheritance_check_tmpdir(job, &opening->tmpdir_warning);
}

static bool has_lease(const struct job *job, struct error *error)
{
    return clock_steady_us() <
               lease_freeze_us(job->status->control.contact_us, job->spec->lease_s) ||
           FAIL(error, "its lease ran out before it started, since the broker was out of reach");
}

/*
 * A failure that any job would meet is the node's fault. It gives STATUS_NOT_STARTED, which sends
 * the job back to the queue.
 */
static enum status_phase set_up(struct job *job, struct error *error)
{
    struct file_opening files = {job, error, .phase = STATUS_NOT_STARTED};

    /* The cgroup must be readable, since programs such as the JVM look up their limits in it. */
    umask(S_IWGRP | S_IWOTH);
    if (!job_cgroup_prepare(job->cgroup, &job->limits, error) || !make_pipes(job, error))
        return STATUS_NOT_STARTED;
    job->tracker = usage_start(job->status, job->cgroup);

    enum status_phase phase = job->sandbox_request ? job_open_sandbox(job, error) : STATUS_STARTED;

    if (phase != STATUS_STARTED)
        return phase;
    if (job->spec->is_replica && !open_replica(job, error))
        return STATUS_NOT_STARTED;
    /* Whatever the mask, the job's own account must be able to read its script and output. */
    umask(job->spec->umask & (S_IRWXG | S_IRWXO));
    if (!credentials_assume(job->spec->uid, job->spec->gid, job->spec->groups,
                            job->spec->n_groups)) {
        error_set(error, "cannot change to uid %u: %s", job->spec->uid, strerror(errno));
        return STATUS_LAUNCH_FAILED;
    }
    if (!job_call(job, open_files, &files))
        error_set(error, "cannot enter a guest's sandbox: %s", strerror(errno));
    if (files.phase != STATUS_STARTED)
        return files.phase;
    /* open_files leaves these notes for later, since the log cannot be opened inside a sandbox. */
    if (*files.output_warning.text)
        output_note(&job->outputs[0], "%s", files.output_warning.text);
    if (*files.tmpdir_warning.text)
        output_note(job_notes(job), "%s", files.tmpdir_warning.text);
    if (!terminals_make_streams(job, error))
        return STATUS_LAUNCH_FAILED;
    /* The lease is checked last, since a slow filesystem can have delayed the steps above. */
    if (!has_lease(job, error))
        return STATUS_NOT_STARTED;
    job->began_us = clock_steady_us();
    return job_spawn_first(job, error);
}

bool job_start(struct job *job)
{
    struct error error = {""};

    for (int i = 0; i < (int)ARRAY_LEN(job->outputs); i++)
        output_init(&job->outputs[i], job->spec->log_path, i);

    enum status_phase phase = set_up(job, &error);

    close_once(&job->replica_fd);

    /* A sandbox uses the job's memory, so running out of that is not the node's fault. */
    if (phase != STATUS_STARTED && !limits_check_memory(job))
        job_conclude(job, phase, "%s", error.text);
    return phase == STATUS_STARTED;
}

static void remove_script(void *job)
{
    script_remove(job);
}

void job_clean_up(struct job *job)
{
    for (size_t i = 0; i < ARRAY_LEN(job->outputs); i++)
        output_close(&job->outputs[i]);
    job_call(job, remove_script, job);
    credentials_restore();
    private_ipc_leave();
    if (job->sandbox_request)
        job_close_sandbox(job);
    job_cgroup_release(job->cgroup, job->was_killed || job->met_process_limit);
    /* An idle supervisor must not keep a filesystem busy. */
    if (chdir("/") != 0)
        _exit(EXIT_FAILURE);
}
