#include "base/os/procfs.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/files.h"

enum {
    MOST_ANCESTORS = 4096
};

/* Fields of /proc/PID/stat, counted from 1. */
enum {
    FIELD_PARENT = 4,
    FIELD_FIRST_TIME = 14,
    FIELD_LAST_TIME = 17,
    FIELD_RESIDENT = 24,
    FIELD_CAUGHT = 34
};

bool procfs_read(pid_t pid, struct proc *out)
{
    struct kernel_text stat = kernel_read(path_format("/proc/%d", (int)pid).text, "stat");
    /* The file reads "PID (NAME) STATE PARENT ...", and the name may contain any character. */
    char *name = strchr(stat.text, '('), *at = strrchr(stat.text, ')');

    if (!name || !at || strlen(at) < strlen(") S "))
        return false;
    *out = (struct proc){.pid = pid};
    snprintf(out->name, sizeof(out->name), "%.*s", (int)(at - name - 1), name + 1);
    at += strlen(") S ");
    for (int field = FIELD_PARENT; field <= FIELD_CAUGHT; field++) {
        int64_t value = strtoll(at, &at, 10);

        if (field == FIELD_PARENT)
            out->parent = (pid_t)value;
        else if (field >= FIELD_FIRST_TIME && field <= FIELD_LAST_TIME)
            out->cpu_us += value * SECOND_US / sysconf(_SC_CLK_TCK);
        else if (field == FIELD_RESIDENT)
            out->resident_bytes = value * getpagesize();
        else if (field == FIELD_CAUGHT)
            out->caught = (uint32_t)value;
    }
    return true;
}

bool procfs_descends(const struct proc *proc, pid_t ancestor)
{
    struct proc at = *proc;

    /* The walk is bounded, because pids that are reused during it can form a loop. */
    for (int steps = 0; ancestor > 0 && steps < MOST_ANCESTORS; steps++) {
        if (at.parent == ancestor)
            return true;
        if (!procfs_read(at.parent, &at))
            break;
    }
    return false;
}

struct walk {
    void (*visit)(void *context, const struct proc *proc);
    void *context;
};

static void visit_entry(void *context, const char *name)
{
    const struct walk *walk = context;
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    struct proc proc;

    if (pid > 0 && procfs_read(pid, &proc))
        walk->visit(walk->context, &proc);
}

void procfs_each(void (*visit)(void *context, const struct proc *proc), void *context)
{
    folder_each("/proc", visit_entry, &(struct walk){visit, context});
}

static void collect(void *context, const struct proc *proc)
{
    VEC_PUSH(*(proc_list *)context, *proc);
}

proc_list procfs_descendants(void)
{
    proc_list all = {0}, descendants = {0};

    procfs_each(collect, &all);
    for (size_t i = 0; i <= descendants.len; i++) {
        pid_t parent = i ? descendants.items[i - 1].pid : getpid();

        VEC_EACH (proc, all) {
            if (proc->parent == parent) {
                VEC_PUSH(descendants, *proc);
                proc->parent = 0;
            }
        }
    }
    VEC_FREE(all);
    return descendants;
}

void procfs_mark_descendants(const proc_list *descendants, bool *marks)
{
    for (size_t i = 0; i < descendants->len; i++)
        for (size_t child = i + 1; marks[i] && child < descendants->len; child++)
            marks[child] |= descendants->items[child].parent == descendants->items[i].pid;
}
