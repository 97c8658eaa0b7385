#include "worker/cgroup/hierarchy.h"

#include <mntent.h>
#include <string.h>

bool hierarchy_lists(const char *list, const char *word, const char *separators)
{
    for (; *list; list += strspn(list, separators)) {
        size_t len = strcspn(list, separators);

        if (len == strlen(word) && strncmp(list, word, len) == 0)
            return true;
        list += len;
    }
    return false;
}

struct path hierarchy_mount(const char *controller)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    struct path found = {""};

    for (const struct mntent *each; mounts && !*found.text && (each = getmntent(mounts));)
        if (*controller ? strcmp(each->mnt_type, "cgroup") == 0 &&
                              hierarchy_lists(each->mnt_opts, controller, ",")
                        : strcmp(each->mnt_type, "cgroup2") == 0)
            found = path_format("%s", each->mnt_dir);
    if (mounts)
        endmntent(mounts);
    return found;
}

struct path hierarchy_cgroup(pid_t pid, const char *controller)
{
    struct kernel_text list = kernel_read(path_format("/proc/%d", (int)pid).text, "cgroup");
    struct path mount = hierarchy_mount(controller);

    for (char *rest = list.text, *line; *mount.text && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");

        const char *names = strsep(&line, ":");

        if (line && (*controller ? hierarchy_lists(names, controller, ",") : !*names))
            return path_format("%s%s", mount.text, strcmp(line, "/") == 0 ? "" : line);
    }
    return (struct path){""};
}

/* No limit shows as "max", as -1, or as a missing file. */
static uint64_t limit_or_none(int64_t number)
{
    return number > 0 ? (uint64_t)number : UINT64_MAX;
}

static uint64_t read_limit(const char *folder, const char *name)
{
    return limit_or_none(strtoll(kernel_read(folder, name).text, NULL, 10));
}

static uint64_t tightest(const char *folder, uint64_t (*limit_of)(const char *folder))
{
    struct path at = path_format("%s", folder);
    uint64_t least = UINT64_MAX;

    for (char *slash; (slash = strrchr(at.text, '/')); *slash = '\0') {
        uint64_t limit = limit_of(at.text);

        least = MIN(least, limit);
    }
    return least;
}

static uint64_t memory_limit_of(const char *folder)
{
    /* Under cgroup v1 this limit also covers the ancestors that a container cannot see. */
    uint64_t v1 = limit_or_none(
        kernel_field(kernel_read(folder, "memory.stat").text, "hierarchical_memory_limit "));
    uint64_t hard = read_limit(folder, "memory.max"), soft = read_limit(folder, "memory.high");

    return MIN(v1, MIN(hard, soft));
}

static uint64_t core_limit_of(const char *folder)
{
    struct kernel_text both = kernel_read(folder, "cpu.max");
    const char *period = strchr(both.text, ' ');
    uint64_t quota_us = read_limit(folder, period ? "cpu.max" : "cpu.cfs_quota_us");
    uint64_t period_us =
        period ? limit_or_none(strtoll(period, NULL, 10)) : read_limit(folder, "cpu.cfs_period_us");

    return quota_us == UINT64_MAX ? UINT64_MAX : MAX(quota_us / period_us, 1);
}

static uint64_t process_limit_of(const char *folder)
{
    return read_limit(folder, "pids.max");
}

uint64_t hierarchy_memory_bytes(const char *folder)
{
    return tightest(folder, memory_limit_of);
}

uint64_t hierarchy_cores(const char *folder)
{
    return tightest(folder, core_limit_of);
}

uint64_t hierarchy_processes(const char *folder)
{
    uint64_t ids = read_limit("/proc/sys/kernel", "pid_max");
    uint64_t threads = read_limit("/proc/sys/kernel", "threads-max");
    uint64_t own = tightest(folder, process_limit_of);

    return MIN(own, MIN(ids, threads));
}
