#include "worker/supervisor/descendants.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

enum {
    STAT_MOST_BYTES = 4096
};

struct process {
    pid_t pid, parent;
};

static pid_t parent_of(pid_t pid)
{
    struct buffer stat = {0};
    struct error error;

    file_read(path_format("/proc/%d/stat", (int)pid).text, STAT_MOST_BYTES, &stat, &error);

    /* "PID (NAME) STATE PARENT ...", where the name may hold anything. */
    const char *after_name = strrchr(buffer_text(&stat), ')');
    pid_t parent =
        after_name && strlen(after_name) > 4 ? (pid_t)strtol(after_name + 4, NULL, 10) : 0;

    buffer_free(&stat);
    return parent;
}

void descendants_signal(int signal)
{
    VEC(struct process) all = {0};
    VEC(pid_t) family = {0};
    DIR *proc = opendir("/proc");

    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0)
            VEC_PUSH(all, (struct process){pid, parent_of(pid)});
    }
    closedir(proc);
    VEC_PUSH(family, getpid());
    for (size_t i = 0; i < family.len; i++) {
        VEC_EACH (process, all) {
            if (process->parent == family.items[i]) {
                process->parent = 0;
                kill(process->pid, signal);
                VEC_PUSH(family, process->pid);
            }
        }
    }
    VEC_FREE(all);
    VEC_FREE(family);
}
