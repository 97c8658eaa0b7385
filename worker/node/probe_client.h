/* The worker's side of gpool-probe. After the start, nothing here waits for it. */
#pragma once

#include "base/os/files.h"
#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct prober {
    struct path program;
    pid_t pid;
    int fd;         /* -1 while there is no probe; readable when prober_take may have something */
    int retired_fd; /* of the one before, which keeps the driver warm until this has answered */
    bool killed;
    int64_t born_us;
    int64_t deadline_us; /* of the answer, or NEVER_US if nothing is asked */
    struct buffer received;
    struct error failure; /* why the question could not be put */
};

bool prober_open(struct prober *prober, struct error *error);
void prober_close(struct prober *prober);
/* Blocks. NULL on failure. */
Topology *prober_topology(struct prober *prober, struct arena *arena);
/* Asks for the GPUs. A driver that was upgraded under a running probe fails only in a fresh one. */
void prober_ask(struct prober *prober, int64_t patience_us, bool afresh);
/* NULL until there is an answer. Each question gets one, if only that the driver hangs. */
Probe *prober_take(struct prober *prober, struct arena *arena);
