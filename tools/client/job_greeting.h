/*
 * The packet that a job's supervisor sends to each process of the job that connects to the job
 * socket. See proto/model/job_socket.h.
 */
#pragma once

#include "proto/auth/delegation.h"

struct job_greeting {
    uint32_t step;
    pid_t supervisor;
    JobCredential *credential; /* NULL if none was sent, or it was incomplete */
};

/* Returns false outside a job, and in a process that has only inherited a job's variables. */
bool job_greeting_fetch(struct arena *arena, struct job_greeting *greeting);
