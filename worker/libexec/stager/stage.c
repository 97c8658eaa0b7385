/* What the commands share: children under the job's account, saved requests, and removing a copy.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/os/privileges.h"
#include "base/os/process.h"
#include "worker/libexec/stager/stager.h"

enum {
    REQUEST_MOST_BYTES = 16 * 1024 * 1024,
    PIPE_BYTES = 1024 * 1024
};

struct child child_fork(const struct stage *stage, child_work *work, bool writes)
{
    const StageRequest *request = stage->request;
    struct child child = {.result = mmap(NULL, sizeof(struct child_result), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    int ends[2];

    if (child.result == MAP_FAILED || pipe2(ends, O_CLOEXEC) != 0 || (child.pid = fork()) < 0)
        die("cannot start a process: %s", strerror(errno));
    if (child.pid) {
        close(ends[writes]);
        child.fd = ends[!writes];
        fcntl(child.fd, F_SETPIPE_SZ, PIPE_BYTES);
        return child;
    }
    close(ends[!writes]);
    umask(request->umask);
    if (!privileges_drop(request->uid, request->gid, request->groups, request->n_groups) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) {
        error_set(&child.result->text, "cannot change to uid %u: %s", request->uid,
                  strerror(errno));
        _exit(EXIT_FAILURE);
    }
    _exit(work(stage, ends[writes], child.result) ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool child_finish(struct child *child, struct child_result *result)
{
    int status = -1;

    close(child->fd);
    waitpid(child->pid, &status, 0);
    *result = *child->result;
    result->text.text[sizeof(result->text.text) - 1] = '\0';
    munmap(child->result, sizeof(*result));
    result->written.text[sizeof(result->written.text) - 1] = '\0';
    child->pid = 0;
    child->was_killed = WIFSIGNALED(status);
    if (child->was_killed)
        error_set(&result->text, "its helper was killed by signal %d", WTERMSIG(status));
    return status == 0;
}

void child_abandon(struct child *child)
{
    struct child_result result;

    if (child->pid && signal_process(child->pid, SIGKILL))
        child_finish(child, &result);
}

void *stage_read_message(struct stage *stage, const char *path,
                         const ProtobufCMessageDescriptor *type, struct error *error)
{
    struct buffer bytes = {0};

    if (!file_read(path, REQUEST_MOST_BYTES, &bytes, error))
        return NULL;
    stage->packed_request = blob_copy(&stage->arena, blob_of(bytes.data, bytes.len));
    buffer_free(&bytes);
    /* The caller's own checks of the message fail with this text too. */
    error_set(error, "%s is damaged", path);
    return codec_unpack(&stage->arena, type, stage->packed_request);
}

bool stage_read_request(struct stage *stage, const char *path, struct error *error)
{
    stage->request = stage_read_message(stage, path, &stage_request__descriptor, error);
    return stage->request && stage->request->id && stage->request->user_key.len == KEY_BYTES &&
           (!stage->request->job_key.len || stage->request->job_key.len == KEY_BYTES);
}

struct path stage_request_path(const struct stage *stage, const char *folder)
{
    return path_format("%s/%s/%s", stage->state, folder, stage->name);
}

/*
 * Empties the copy, including folders that the job made read-only. The stager then removes the copy
 * itself, which the job's account may not do.
 */
static bool empty_copy(const struct stage *stage, int fd, struct child_result *result)
{
    static const char script[] =
        "exec >/dev/null 2>&1; empty() { find \"$1\" -xdev -mindepth 1 -delete; }; empty \"$0\" || "
        "{ chmod -R u+rwX \"$0\"; empty \"$0\"; }";
    struct arena arena = {0};

    close(fd);
    execle("/bin/sh", "sh", "-c", script, blob_text(&arena, stage->request->copy), NULL,
           (char *[]){"PATH=/usr/bin:/bin", NULL});
    return FAIL(&result->text, "cannot run /bin/sh: %s", strerror(errno));
}

static void remove_copy(struct stage *stage)
{
    const char *copy = blob_text(&stage->arena, stage->request->copy);
    struct child_result result;

    if (!*copy || rmdir(copy) == 0 || errno == ENOENT)
        return;

    struct child child = child_fork(stage, empty_copy, true);

    child_finish(&child, &result);
    if (rmdir(copy) != 0)
        log_line("cannot remove %s: %s", copy, strerror(errno));
}

void stage_discard(struct stage *stage, const char *folder)
{
    remove_copy(stage);
    unlink(stage_request_path(stage, folder).text);
}

struct search {
    const struct stage *later;
    const char *folder;
    struct stage *best;
};

static void consider_request(void *context, const char *name)
{
    struct search *search = context;
    const StageRequest *own = search->later->request, *best = search->best->request;
    struct stage each = {search->later->state};
    struct error error;

    if (strtoull(name, NULL, 10) != own->id->job_id)
        return;
    each.name = arena_strdup(&each.arena, name);
    if (stage_read_request(&each, stage_request_path(&each, search->folder).text, &error) &&
        each.request->copy.len && each.request->attempt < own->attempt &&
        each.request->uid == own->uid && blob_equal(each.request->request_id, own->request_id) &&
        each.request->position == own->position &&
        (!best || each.request->id->serial > best->id->serial)) {
        arena_free(&search->best->arena);
        *search->best = each;
    } else {
        arena_free(&each.arena);
    }
}

bool stage_find_earlier(const struct stage *stage, bool also_unsent, struct stage *earlier)
{
    /* A request moves through the folders in this order, so a concurrent move cannot hide it. */
    static const char *const folders[] = {STAGES_FOLDER, KEPT_FOLDER};

    *earlier = (struct stage){0};
    for (size_t i = !also_unsent; stage->request->attempt > 1 && i < ARRAY_LEN(folders); i++)
        folder_each(path_format("%s/%s", stage->state, folders[i]).text, consider_request,
                    &(struct search){stage, folders[i], earlier});
    return earlier->request != NULL;
}
