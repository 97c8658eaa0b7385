/* The worker's side of gpool-probe. After the start, nothing here waits for it. */
#pragma once

#include "base/os/files.h"
#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct probe_client {
    struct path program;
    pid_t pid;
    int fd;         /* -1 while there is no probe; readable when probe_client_receive_gpus may have
                       something */
    int retired_fd; /* of the one before, which keeps the driver warm until this has answered */
    bool killed;
    int64_t born_us;
    int64_t deadline_us; /* of the answer, or NEVER_US if nothing is asked */
    struct buffer received;
    struct error failure; /* why the question could not be put */
};

bool probe_client_open(struct probe_client *client, struct error *error);
void probe_client_close(struct probe_client *client);
/* Blocks. NULL on failure. */
Topology *probe_client_read_topology(struct probe_client *client, struct arena *arena);
/* Asks for the GPUs. A driver that was upgraded under a running probe fails only in a fresh one. */
void probe_client_ask_gpus(struct probe_client *client, int64_t patience_us, bool afresh);
/* NULL until there is an answer. Each question gets one, if only that the driver hangs. */
Probe *probe_client_receive_gpus(struct probe_client *client, struct arena *arena);
