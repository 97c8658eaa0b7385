/*
 * The commands `tidy` and `retry`: shrinks the cache, and sends or removes the copies that were
 * kept.
 */
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "proto/files/chunk_store.h"
#include "worker/libexec/stager/stager.h"

/* Each copy gets a new process, since child_fork must come before ZeroMQ starts its threads. */
static void retry_or_remove(void *context, const char *name)
{
    struct stage stage = {context, name};
    pid_t pid = fork();
    struct kept_times times;

    if (pid > 0)
        waitpid(pid, NULL, 0);
    if (pid)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!copy_read_kept(&stage, KEPT_FOLDER, &times))
        _exit(EXIT_SUCCESS);
    if (times.until_us < clock_wall_us())
        stage_discard(&stage, KEPT_FOLDER);
    else
        stage_retry(&stage);
    _exit(EXIT_SUCCESS);
}

void stage_retry_all(const char *state)
{
    folder_each(path_format("%s/" KEPT_FOLDER, state).text, retry_or_remove, (void *)state);
}

void stage_shrink_cache(const char *state, uint64_t cache_bytes)
{
    struct chunk_eviction sweep = {clock_wall_us() - KEEP_US, cache_bytes, NEVER_US};
    struct chunk_store cache = {-1}, samples = {-1};
    struct error error;

    if (chunk_store_open(&cache, path_format("%s/" CACHE_FOLDER, state).text, &error) &&
        chunk_store_open(&samples, path_format("%s/" SAMPLES_FOLDER, state).text, &error)) {
        chunk_store_evict(&cache, &sweep);
        /*
         * A manifest's samples are as old as its oldest chunk, so they go when any chunk has gone.
         */
        chunk_store_evict(&samples,
                          &(struct chunk_eviction){sweep.newest_removed_us + 1, UINT64_MAX});
    }
    close_once(&cache.fd);
    close_once(&samples.fd);
}
