#include "broker/filestore/filestore.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/process.h"
#include "base/parse/units.h"
#include "broker/filestore/bucket.h"
#include "broker/filestore/tasks.h"

#define MOST_WAITING_BYTES (256 * MIB_BYTES)

struct filestore {
    pthread_t thread;
    pthread_mutex_t lock; /* guards the next four fields */
    struct filestore_task *tasks, *replies;
    size_t waiting_bytes;
    bool is_closing;
    int tasks_fd, replies_fd;
    struct buckets buckets; /* used only by the thread */
};

void filestore_task_free(struct filestore_task *task)
{
    buffer_free(&task->bytes);
    free(task);
}

static void wake(int fd)
{
    eventfd_write(fd, 1);
}

static void clear_wakeup(int fd)
{
    eventfd_read(fd, &(eventfd_t){0});
}

/* Returns NULL if no task is waiting, or if the file store is closing. */
static struct filestore_task *next_task(struct filestore *filestore, bool *is_closing)
{
    pthread_mutex_lock(&filestore->lock);

    struct filestore_task *task = filestore->is_closing ? NULL : filestore->tasks;

    *is_closing = filestore->is_closing;
    if (task) {
        DL_DELETE(filestore->tasks, task);
        filestore->waiting_bytes -= task->bytes.len;
    }
    pthread_mutex_unlock(&filestore->lock);
    return task;
}

static void carry_out(struct filestore *filestore, struct filestore_task *task)
{
    buckets_serve(&filestore->buckets, task);
    if (task->kind != FILESTORE_REQUEST) {
        filestore_task_free(task);
        return;
    }
    pthread_mutex_lock(&filestore->lock);
    if (!filestore->replies)
        wake(filestore->replies_fd);
    DL_APPEND(filestore->replies, task);
    pthread_mutex_unlock(&filestore->lock);
}

static void *work(void *context)
{
    struct filestore *filestore = context;

    for (bool is_closing = false; !is_closing;) {
        int64_t due_us = buckets_collect(&filestore->buckets);
        struct filestore_task *task = next_task(filestore, &is_closing);

        if (task) {
            carry_out(filestore, task);
        } else if (!is_closing) {
            poll(&(struct pollfd){filestore->tasks_fd, POLLIN}, 1, clock_timeout_ms(due_us));
            clear_wakeup(filestore->tasks_fd);
        }
    }
    buckets_free(&filestore->buckets);
    return NULL;
}

struct filestore *filestore_open(const char *folder)
{
    struct filestore *filestore = xcalloc(1, sizeof(*filestore));

    filestore->buckets.folder = path_format("%s", folder);
    filestore->buckets.opened_us = clock_wall_us();
    filestore->tasks_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    filestore->replies_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&filestore->lock, NULL);

    sigset_t before = signals_block_all();

    if (filestore->tasks_fd < 0 || filestore->replies_fd < 0 ||
        pthread_create(&filestore->thread, NULL, work, filestore) != 0)
        die("cannot start the thread that keeps files");
    signals_restore(&before);
    return filestore;
}

void filestore_close(struct filestore *filestore)
{
    struct filestore_task *task, *next;

    pthread_mutex_lock(&filestore->lock);
    filestore->is_closing = true;
    pthread_mutex_unlock(&filestore->lock);
    wake(filestore->tasks_fd);
    pthread_join(filestore->thread, NULL);
    DL_CONCAT(filestore->tasks, filestore->replies);
    DL_FOREACH_SAFE (filestore->tasks, task, next)
        filestore_task_free(task);
    close(filestore->tasks_fd);
    close(filestore->replies_fd);
    free(filestore);
}

int filestore_fd(const struct filestore *filestore)
{
    return filestore->replies_fd;
}

bool filestore_post(struct filestore *filestore, struct filestore_task *task)
{
    pthread_mutex_lock(&filestore->lock);

    bool fits = task->kind != FILESTORE_REQUEST || filestore->waiting_bytes < MOST_WAITING_BYTES;

    if (fits) {
        if (!filestore->tasks)
            wake(filestore->tasks_fd);
        filestore->waiting_bytes += task->bytes.len;
        DL_APPEND(filestore->tasks, task);
    }
    pthread_mutex_unlock(&filestore->lock);
    if (!fits)
        filestore_task_free(task);
    return fits;
}

struct filestore_task *filestore_take_replies(struct filestore *filestore)
{
    pthread_mutex_lock(&filestore->lock);

    struct filestore_task *replies = filestore->replies;

    if (replies)
        clear_wakeup(filestore->replies_fd);
    filestore->replies = NULL;
    pthread_mutex_unlock(&filestore->lock);
    return replies;
}

enum outputs_state filestore_outputs_state(const struct filestore *filestore,
                                           struct bucket_id bucket)
{
    const char *folder = filestore->buckets.folder.text;
    struct buffer bytes = {0};
    struct arena arena = {0};

    if (path_exists(path_format("%s/%s/" FETCHED_MARK, folder, bucket.name).text))
        return OUTPUTS_SETTLED;

    const FileManifest *manifest =
        file_read(path_format("%s/%s/" OUTPUTS_MANIFEST, folder, bucket.name).text, BULK_MOST_BYTES,
                  &bytes, &(struct error){""})
            ? codec_unpack(&arena, &file_manifest__descriptor, blob_of(bytes.data, bytes.len))
            : NULL;
    enum outputs_state state = !manifest                                     ? OUTPUTS_ABSENT
                               : manifest->index.len || manifest->is_partial ? OUTPUTS_WAITING
                                                                             : OUTPUTS_SETTLED;

    buffer_free(&bytes);
    arena_free(&arena);
    return state;
}
