/* The worker's side of gpool-stager: a job's files before its start, and its outputs after its end.
 */
#pragma once

#include "base/os/files.h"
#include "worker/attempt/scratch_space.h"
#include "worker/auth/verify.h"

struct worker;

struct stages {
    struct path program;
    const char *scratch;
    uint64_t cache_mib;
    struct stager *all;
    int epoll_fd; /* readable when stages_step has news; 0 where there is no stager */
    bool has_chores, cache_has_grown;
    bool is_sending; /* see Condition */
    struct stage_room room;
    int64_t chores_us, tidy_us, retry_us;
    uint64_t bytes_per_s; /* from the broker, as last measured */
    VEC(uint64_t) cached; /* see Condition */
};

/* Set `scratch` and `cache_mib` first; 0 is a tenth of the disk. */
bool stages_open(struct worker *worker, struct error *error);
/* The stagers end too, and the next worker goes on from what they left. */
void stages_close(struct stages *stages);

bool stages_bring(struct worker *worker, const StageRequest *order, struct error *error);
void stages_call_off(struct worker *worker, const AttemptId *id);
/* Has a stager bring the paths that the job's user asks for, if they have signed the request. */
void stages_send_paths(struct worker *worker, const SendPaths *order);
/* Whether a node that is leaving the grid has brought all outputs and removed its copies. */
bool stages_are_cleared(const struct stages *stages);
/* Hears the stagers, and starts those that are due. Heartbeats call it often enough for the rest.
 */
void stages_step(struct worker *worker);
