/* Parses Slurm's forms of --dependency, --signal, --mail-type, --gpu-bind and --open-mode. */
#pragma once

#include "proto/model/job_spec.h"

/*
 * Parses a list like afterok:12:13_4,after:9+30,singleton. With ? for the commas, any one is
 * enough.
 */
bool dependency_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
const char *dependency_kind_name(DependencyKind kind);
/* Parses [B:]SIGNAL[@SECONDS]. */
bool signal_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);
/* Parses a signal written like USR1, SIGUSR1 or 10. */
bool signal_name_parse(const char *text, uint32_t *number, struct error *error);
bool mail_parse(struct arena *arena, const char *text, JobSpec *spec, struct error *error);

/* Which of its step's GPUs a rank sees. If every field is zero, each rank sees all of them. */
struct gpu_binding {
    uint32_t gpus_per_rank, ranks_per_gpu;
    uint32_t *map; /* the GPU of each rank; it repeats if there are more ranks */
    size_t map_len;
};

bool gpu_bind_parse(struct arena *arena, const char *text, struct gpu_binding *binding,
                    struct error *error);
bool open_mode_parse(const char *text, OpenMode *mode, struct error *error);
