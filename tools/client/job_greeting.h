/* What a process of a job gets from its supervisor: see proto/model/job_socket.h. */
#pragma once

#include "proto/auth/delegation.h"

struct job_greeting {
    uint32_t step;
    pid_t supervisor;
    JobCredential *credential; /* NULL if it lacks a part */
};

/* False outside a job, and for a process that has only inherited a job's variables. */
bool job_greeting_fetch(struct arena *arena, struct job_greeting *greeting);
