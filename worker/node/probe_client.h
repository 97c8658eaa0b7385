/*
 * Starts gpool-probe and asks it questions, one at a time. Only probe_client_read_topology blocks,
 * so a driver that hangs cannot stall the worker's loop.
 */
#pragma once

#include "base/os/files.h"
#include "proto/model/codec.h"
#include "proto/probe.pb-c.h"

struct probe_client {
    struct path program;
    pid_t pid;
    int fd; /* readable when an answer may have come; -1 while no probe runs */
    /* The probe that was replaced keeps the driver loaded until the new one has answered. */
    int previous_fd;
    bool killed; /* The probe has timed out and got SIGKILL, but has not exited yet. */
    int64_t started_us;
    int64_t deadline_us; /* for the answer; NEVER_US if no question is open */
    struct buffer received;
    struct error failure; /* why the last question got no answer */
};

bool probe_client_open(struct probe_client *client, struct error *error);
void probe_client_close(struct probe_client *client);
/* Waits for the answer. Returns NULL on failure. */
Topology *probe_client_read_topology(struct probe_client *client, struct arena *arena);
/*
 * Asks for the GPUs, and with `in_new_probe` replaces the probe first. A probe that was running
 * when the driver was upgraded keeps working, although new jobs would fail.
 */
void probe_client_ask_gpus(struct probe_client *client, int64_t timeout_us, bool in_new_probe);
/*
 * Returns NULL until the answer has come. Every question gets one: if the probe hangs or crashes,
 * the answer has only a `driver_fault`.
 */
Probe *probe_client_receive_gpus(struct probe_client *client, struct arena *arena);
