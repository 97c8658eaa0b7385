#include "worker/libexec/supervisor/script.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A Python script runs from its original file if that still has the submitted text. Python reads
 * all of a file before it runs any, so an edit after the start does no harm.
 */
static bool may_run_original(const char *path, const char *script)
{
    const char *extension = strrchr(path, '.');
    struct buffer text = {0};
    struct error unreadable;
    struct stat info;
    bool may = extension && strcmp(extension, ".py") == 0 && stat(path, &info) == 0 &&
               S_ISREG(info.st_mode) && file_read(path, strlen(script), &text, &unreadable) &&
               strcmp(buffer_text(&text), script) == 0;

    buffer_free(&text);
    return may;
}

/* Writes the script to `fd`, which is open on job->script, and closes it. */
static bool write_text(struct job *job, int fd)
{
    const char *script = job->spec->script;
    bool is_written = write_all(fd, script, strlen(script)) && fchmod(fd, S_IRWXU) == 0;

    if (close(fd) == 0 && is_written)
        return job->owns_script = true;

    int cause = errno;

    unlink(job->script.text);
    errno = cause;
    return false;
}

/* The script's original folder is preferred, since it may need the modules and files there. */
static bool place_in_own_folder(struct job *job, const char *name)
{
    const char *given = job->spec->script_folder;
    struct path folder = path_absolute(given);

    if (!*given)
        return false;
    job->script = path_format("%s/%s", folder.text, name);
    if (may_run_original(job->script.text, job->spec->script))
        return true;
    job->script =
        path_format("%s/.gpool-%" PRIu64 "-XXXXXX-%s", folder.text, job->spec->job_id, name);
    /* The folder is missing from a private copy if nothing in it was sent. */
    if (job->spec->in_copy)
        folders_make_above(job->script.text, ACCESSPERMS);

    int fd = mkostemps(job->script.text, (int)strlen(name) + 1, O_CLOEXEC);

    return fd >= 0 && write_text(job, fd);
}

/* The worker's folder is closed to the job, so the script goes to a private temporary one. */
static bool place_in_temporary_folder(struct job *job, const char *name, struct error *error)
{
    const char *of_worker = getenv("TMPDIR");
    const char *places[] = {of_worker && *of_worker == '/' ? of_worker : "/var/tmp", "/var/tmp",
                            "/tmp"};

    for (size_t i = 0; i < ARRAY_LEN(places) && !*job->script_folder.text; i++) {
        job->script_folder =
            path_format("%s/gpool-job-%" PRIu64 "-XXXXXX", places[i], job->spec->job_id);
        if (!mkdtemp(job->script_folder.text))
            *job->script_folder.text = '\0';
    }
    if (!*job->script_folder.text)
        return FAIL(error, "cannot make a folder for the script in /tmp: %s", strerror(errno));
    job->script = path_format("%s/%s", job->script_folder.text, name);

    int fd = open(job->script.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);

    /* This becomes the node's fault, which the broker reads, so it does not name the script. */
    return (fd >= 0 && write_text(job, fd)) ||
           FAIL(error, "cannot write %s: %s", job->script_folder.text, strerror(errno));
}

bool script_place(struct job *job, struct error *error)
{
    if (!job->spec->script_argument)
        return true;

    const char *name = path_base(job->argv[job->spec->script_argument]);

    job->argv[job->spec->script_argument] = job->script.text;
    return place_in_own_folder(job, name) || place_in_temporary_folder(job, name, error);
}

void script_remove(struct job *job)
{
    if (job->owns_script)
        unlink(job->script.text);
    if (*job->script_folder.text)
        rmdir(job->script_folder.text);
}
