#include "worker/cgroup/usage_files.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "worker/cgroup/hierarchy.h"

static int open_gauge(const char *folder, const char *name)
{
    int fd = *folder ? open(path_format("%s/%s", folder, name).text, O_RDONLY | O_CLOEXEC) : -1;

    return MAX(fd, 0);
}

/* An old hierarchy keeps no such count, but tells a cgroup and all below it of each time. */
static int count_ooms(const char *folder)
{
    int counter = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        control = open_gauge(folder, "memory.oom_control");

    if (!kernel_write(folder, "cgroup.event_control", path_format("%d %d", counter, control).text))
        close_once(&counter);
    if (control)
        close(control);
    return MAX(counter, 0);
}

static void open_oom_gauges(struct cell *cell)
{
    const char *folder = cell_folder(cell, CELL_MEMORY);

    if (cell_is_old(cell, CELL_MEMORY)) {
        cell->gauges[GAUGE_OOM_ABOVE] = count_ooms(path_format("%s/..", folder).text);
        cell->gauges[GAUGE_OOM_HERE] = count_ooms(folder);
    } else if (!*folder) {
        struct path old = hierarchy_cgroup(getpid(), "memory");

        cell->gauges[GAUGE_OUTER_OOM] =
            *old.text ? open_gauge(old.text, "memory.oom_control")
                      : open_gauge(hierarchy_cgroup(getpid(), "").text, "memory.events");
    }
}

static void open_own_gauges(struct cell *cell)
{
    static const struct {
        int folder;
        const char *name, *old_name;
    } files[] = {
        [GAUGE_CPU] = {CELL_UNIFIED, "cpu.stat"},
        [GAUGE_MEMORY] = {CELL_MEMORY, "memory.stat", "memory.stat"},
        [GAUGE_PEAK] = {CELL_MEMORY, "memory.peak", "memory.max_usage_in_bytes"},
        [GAUGE_OOM] = {CELL_MEMORY, "memory.events", "memory.oom_control"},
        [GAUGE_PIDS] = {CELL_PIDS, "pids.events", "pids.events"},
    };

    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        cell->gauges[i] =
            open_gauge(cell_folder(cell, files[i].folder),
                       cell_is_old(cell, files[i].folder) ? files[i].old_name : files[i].name);
}

static struct kernel_text read_gauge(const struct cell *cell, enum cell_gauge gauge)
{
    return kernel_read_again(cell->gauges[gauge] ? cell->gauges[gauge] : -1);
}

static int64_t count_outer_oom_kills(const struct cell *cell)
{
    return kernel_field(read_gauge(cell, GAUGE_OUTER_OOM).text, "oom_kill ");
}

void gauges_open(struct cell *cell)
{
    open_own_gauges(cell);
    open_oom_gauges(cell);
}

void gauges_note_start(struct cell *cell)
{
    cell->outer_oom_kills = count_outer_oom_kills(cell);
}

int64_t cell_cpu_us(const struct cell *cell)
{
    return kernel_field(read_gauge(cell, GAUGE_CPU).text, "usage_usec ");
}

int64_t cell_memory_bytes(const struct cell *cell)
{
    struct kernel_text stat = read_gauge(cell, GAUGE_MEMORY);
    bool old = cell_is_old(cell, CELL_MEMORY);
    int64_t own = kernel_field(stat.text, old ? "total_rss " : "anon ");

    return own < 0 ? -1 : own + MAX(kernel_field(stat.text, old ? "total_shmem " : "shmem "), 0);
}

int64_t cell_peak_bytes(const struct cell *cell)
{
    return kernel_field(read_gauge(cell, GAUGE_PEAK).text, "");
}

bool cell_saw_oom_kill(const struct cell *cell)
{
    return kernel_field(read_gauge(cell, GAUGE_OOM).text, "oom_kill ") > 0;
}

/* Reading it resets it. */
static eventfd_t take_count(const struct cell *cell, enum cell_gauge gauge)
{
    eventfd_t count;

    return cell->gauges[gauge] && eventfd_read(cell->gauges[gauge], &count) == 0 ? count : 0;
}

bool cell_met_memory_limit(const struct cell *cell)
{
    if (!cell_is_old(cell, CELL_MEMORY))
        return kernel_field(read_gauge(cell, GAUGE_OOM).text, "oom ") > 0;

    eventfd_t here = take_count(cell, GAUGE_OOM_HERE);

    return !cell->gauges[GAUGE_OOM_HERE] || here > take_count(cell, GAUGE_OOM_ABOVE);
}

bool cell_saw_outer_oom_kill(const struct cell *cell)
{
    return count_outer_oom_kills(cell) > cell->outer_oom_kills;
}

bool cell_refused_process(const struct cell *cell)
{
    return kernel_field(read_gauge(cell, GAUGE_PIDS).text, "max ") > 0;
}
