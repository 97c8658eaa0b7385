/*
 * A cell is the cgroups of one job: one in the unified hierarchy, and on a hybrid host one each
 * for memory, cores and processes in the old ones. Making it costs more than a short job does, so a
 * supervisor uses its cell again where the last job left nothing in it.
 */
#pragma once

#include "base/os/files.h"

enum {
    CELL_UNIFIED,
    CELL_MEMORY,
    CELL_CPUSET,
    CELL_FOLDERS,
    /* Its folder is kept apart, since slots store a `struct cell_place`, which so cannot grow. */
    CELL_PIDS = CELL_FOLDERS,
    CELL_KINDS
};
enum {
    CELL_PATH_BYTES = 384
};

/* Empty for what cannot be had; the same as the unified one where the controller is there. */
struct cell_place {
    char folders[CELL_FOLDERS][CELL_PATH_BYTES];
};

struct device_file {
    uint32_t major, minor;
};

struct cell_shape {
    uint64_t mem_mib;
    uint32_t cpus; /* that the job was given, whether pinned or not */
    const uint32_t *cores;
    uint32_t core_count; /* 0 leaves it unpinned */
    /* Of the character devices with one of these majors, only `files` can be opened. */
    const uint32_t *majors;
    const struct device_file *files;
    uint32_t major_count, file_count;
};

enum cell_gauge {
    GAUGE_CPU,
    GAUGE_MEMORY,
    GAUGE_PEAK,
    GAUGE_OOM,
    GAUGE_PIDS,
    /* These count the times that a limit of an old hierarchy was met: at or above the cell, and
     * above it. */
    GAUGE_OOM_HERE,
    GAUGE_OOM_ABOVE,
    GAUGE_OUTER_OOM, /* of the cgroup that the job runs in, where its cell has none for memory */
    CELL_GAUGES
};

struct cell {
    const struct cell_place *place;
    const char *pids_folder;
    uint64_t process_limit;
    int64_t outer_oom_kills; /* when the job began */
    struct buffer shape;     /* empty while there is no cell */
    int doors[CELL_KINDS];
    size_t door_count;
    /* Kept open, since finding one costs more than reading it. 0 for one that is not open. */
    int gauges[CELL_GAUGES];
};

const char *cell_folder(const struct cell *cell, int kind);
/* Whether that folder is in a hierarchy of the old kind, cgroup v1. */
bool cell_is_old(const struct cell *cell, int kind);
bool cell_prepare(struct cell *cell, const struct cell_shape *shape, struct error *error);
/* Moves the calling process in. Makes only system calls. */
bool cell_enter(const struct cell *cell);
/* Moves in another process, which must have only one thread. */
bool cell_add(const struct cell *cell, pid_t pid, struct error *error);
/* After a job: removes the cell, unless the next job could not tell it from a new one. */
void cell_tidy(struct cell *cell, bool was_killed);
void cell_discard(struct cell *cell);

/* Kills all that is in it, and returns whether there was anything. */
bool cell_kill(const struct cell_place *place);
/* Removes what is empty of it. */
void cell_remove(const struct cell_place *place, const char *pids_folder);

/* These are negative where they are unknown. Memory leaves out cached files, but the peak not. */
int64_t cell_cpu_us(const struct cell *cell);
int64_t cell_memory_bytes(const struct cell *cell);
int64_t cell_peak_bytes(const struct cell *cell);
bool cell_saw_oom_kill(const struct cell *cell);
/* After such a kill: whether the cell's own limit caused it, rather than one of the node. */
bool cell_met_memory_limit(const struct cell *cell);
/* For a cell that does not limit memory: whether there was such a kill in the job's cgroup. */
bool cell_saw_outer_oom_kill(const struct cell *cell);
bool cell_refused_process(const struct cell *cell);
