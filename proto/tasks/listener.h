/*
 * Connections to an executor's socket. The client's first message is its ticket, along with a
 * descriptor for shared memory if the connection is to be a ring.
 */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/stream.h"

/* The next three return a non-blocking descriptor, or -1 with errno set. */
int task_listener_listen(const struct task_listener_name *name);
/* `memory` is a descriptor to send along, or -1. */
int task_listener_dial(const struct access_token *token, int memory);
/* The descriptor becomes readable once task_listener_listen has succeeded, and stays so. */
int task_listener_await_opening(const struct task_listener_name *name);

bool task_listener_is_open(const struct task_listener_name *name);
/* Connects through a new ring in shared memory. Returns NULL on failure. */
struct task_stream *task_listener_dial_ring(const struct access_token *token, struct error *error);
/*
 * Takes over an accepted connection that is readable, and reads its ticket. Returns its stream, or
 * NULL if the ticket is not genuine. The caller checks the expiry.
 */
struct task_stream *task_listener_authenticate(int fd, const struct service_key *key,
                                               struct ticket *ticket, bool *is_ring);
