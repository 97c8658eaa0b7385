/*
 * A cell is the cgroups of one job: one in the unified hierarchy, and on a hybrid host one each
 * for memory and cores in the old ones. Making it costs more than a short job does, so a
 * supervisor uses its cell again where the last job left nothing in it.
 */
#pragma once

#include "base/files.h"

enum {
    CELL_UNIFIED,
    CELL_MEMORY,
    CELL_CPUSET,
    CELL_FOLDERS
};

/* Empty for what cannot be had; the same as the unified one where the controller is there. */
struct cell_place {
    char folders[CELL_FOLDERS][384];
};

struct device_file {
    uint32_t major, minor;
};

struct cell_shape {
    uint64_t mem_mib;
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
    CELL_GAUGES
};

struct cell {
    const struct cell_place *place;
    struct buffer shape; /* empty while there is no cell */
    int doors[CELL_FOLDERS];
    size_t door_count;
    /* Kept open, since finding one costs more than reading it. 0 for one that is not open. */
    int gauges[CELL_GAUGES];
};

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
void cell_remove(const struct cell_place *place);

/* These are negative where they are unknown. Memory leaves out cached files, but the peak not. */
int64_t cell_cpu_us(const struct cell *cell);
int64_t cell_memory_bytes(const struct cell *cell);
int64_t cell_peak_bytes(const struct cell *cell);
bool cell_saw_oom_kill(const struct cell *cell);
