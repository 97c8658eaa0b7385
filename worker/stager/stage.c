/* A stage's order, its children and its copy. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "worker/privileges.h"
#include "worker/stager/stager.h"

enum {
    ORDER_MOST_BYTES = 16 * 1024 * 1024,
    PIPE_BYTES = 1024 * 1024
};

struct child child_start(const struct stage *stage, child_work *work, bool writes)
{
    const StageOrder *order = stage->order;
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
    umask(order->umask);
    if (!privileges_drop(order->uid, order->gid, order->groups, order->n_groups) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) {
        error_set(&child.result->text, "cannot change to uid %u: %s", order->uid, strerror(errno));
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
    if (WIFSIGNALED(status))
        error_set(&result->text, "its helper was killed by signal %d", WTERMSIG(status));
    return status == 0;
}

bool stage_read_order(struct stage *stage, const char *path, struct error *error)
{
    struct buffer bytes = {0};

    if (!file_read(path, ORDER_MOST_BYTES, &bytes, error))
        return false;
    stage->packed_order = blob_copy(&stage->arena, blob_of(bytes.data, bytes.len));
    stage->order = codec_unpack(&stage->arena, &stage_order__descriptor, stage->packed_order);
    buffer_free(&bytes);
    return (stage->order && stage->order->id && stage->order->user_key.len == KEY_BYTES) ||
           FAIL(error, "%s is damaged", path);
}

struct path stage_order_path(const struct stage *stage, const char *folder)
{
    return path_format("%s/%s/%s", stage->state, folder, stage->name);
}

/* A job may have left folders that it cannot write to. The copy itself is not that account's to
 * remove. */
static bool empty_copy(const struct stage *stage, int fd, struct child_result *result)
{
    static const char script[] =
        "exec >/dev/null 2>&1; empty() { find \"$1\" -xdev -mindepth 1 -delete; }; empty \"$0\" || "
        "{ chmod -R u+rwX \"$0\"; empty \"$0\"; }";
    struct arena arena = {0};

    close(fd);
    execle("/bin/sh", "sh", "-c", script, blob_text(&arena, stage->order->copy), NULL,
           (char *[]){"PATH=/usr/bin:/bin", NULL});
    return FAIL(&result->text, "cannot run /bin/sh: %s", strerror(errno));
}

void stage_remove_copy(struct stage *stage)
{
    const char *copy = blob_text(&stage->arena, stage->order->copy);
    struct child_result result;

    if (!*copy || rmdir(copy) == 0 || errno == ENOENT)
        return;

    struct child child = child_start(stage, empty_copy, true);

    child_finish(&child, &result);
    if (rmdir(copy) != 0)
        log_line("cannot remove %s: %s", copy, strerror(errno));
}
