#include "worker/libexec/supervisor/script.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Python reads all of a file before it runs any, so an edit after the start does no harm. */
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

/* Takes over `fd`, which is open on task->script. */
static bool write_text(struct task *task, int fd)
{
    const char *script = task->texts[ORDER_SCRIPT];
    bool is_written = write_all(fd, script, strlen(script)) && fchmod(fd, S_IRWXU) == 0;

    if (close(fd) == 0 && is_written)
        return task->owns_script = true;

    int cause = errno;

    unlink(task->script.text);
    errno = cause;
    return false;
}

/* In its own folder a script finds the modules and files beside it. */
static bool place_in_own_folder(struct task *task, const char *name)
{
    const char *given = task->texts[ORDER_SCRIPT_FOLDER];
    struct path folder = path_absolute(given);

    if (!*given)
        return false;
    task->script = path_format("%s/%s", folder.text, name);
    if (may_run_original(task->script.text, task->texts[ORDER_SCRIPT]))
        return true;
    task->script =
        path_format("%s/.gpool-%" PRIu64 "-XXXXXX-%s", folder.text, task->order.id.job_id, name);
    /* The folder is missing from a private copy if nothing in it was sent. */
    if (task->order.in_copy)
        folders_make_above(task->script.text, ACCESSPERMS);

    int fd = mkostemps(task->script.text, (int)strlen(name) + 1, O_CLOEXEC);

    return fd >= 0 && write_text(task, fd);
}

/* The worker's folder is closed to the job, so the script goes to a private temporary one. */
static bool place_in_temporary_folder(struct task *task, const char *name, struct error *error)
{
    const char *of_worker = getenv("TMPDIR");
    const char *places[] = {of_worker && *of_worker == '/' ? of_worker : "/var/tmp", "/var/tmp",
                            "/tmp"};

    for (size_t i = 0; i < ARRAY_LEN(places) && !*task->script_folder.text; i++) {
        task->script_folder =
            path_format("%s/gpool-job-%" PRIu64 "-XXXXXX", places[i], task->order.id.job_id);
        if (!mkdtemp(task->script_folder.text))
            *task->script_folder.text = '\0';
    }
    if (!*task->script_folder.text)
        return FAIL(error, "cannot make a folder for the script in /tmp: %s", strerror(errno));
    task->script = path_format("%s/%s", task->script_folder.text, name);

    int fd = open(task->script.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRWXU);

    return (fd >= 0 && write_text(task, fd)) ||
           FAIL(error, "cannot write %s: %s", task->script.text, strerror(errno));
}

bool script_place(struct task *task, struct error *error)
{
    if (!task->order.script_arg)
        return true;

    const char *name = path_base(task->argv[task->order.script_arg]);

    task->argv[task->order.script_arg] = task->script.text;
    return place_in_own_folder(task, name) || place_in_temporary_folder(task, name, error);
}

void script_remove(struct task *task)
{
    if (task->owns_script)
        unlink(task->script.text);
    if (*task->script_folder.text)
        rmdir(task->script_folder.text);
}
