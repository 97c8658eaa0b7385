/* Connections to an executor. Each opens with a ticket, and with a ring's memory if it is one. */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/stream.h"

/* These return a descriptor that does not block, or -1 with errno set. */
int task_listener_listen(const struct task_listener_name *name);
/* `memory` is a descriptor to send along, or -1. */
int task_listener_dial(const struct access_token *grant, int memory);
/* Turns readable when task_listener_listen has succeeded, and stays so. */
int task_listener_await_opening(const struct task_listener_name *name);

bool task_listener_is_open(const struct task_listener_name *name);
/* NULL on failure. */
struct task_stream *task_listener_dial_ring(const struct access_token *grant, struct error *error);
/* For an accepted connection that is readable. Takes it over; NULL if it has no sound ticket. */
struct task_stream *task_listener_authenticate(int fd, const struct service_key *key,
                                               struct ticket *ticket, bool *is_ring);
