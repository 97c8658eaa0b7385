/* Connections to an executor. Each opens with a ticket, and with a ring's memory if it is one. */
#pragma once

#include "proto/tasks/access_token.h"
#include "proto/tasks/stream.h"

/* These return a descriptor that does not block, or -1 with errno set. */
int dock_listen(const struct dock_name *name);
/* `memory` is a descriptor to send along, or -1. */
int dock_dial(const struct grant *grant, int memory);
/* Turns readable when dock_listen has succeeded, and stays so. */
int dock_await_opening(const struct dock_name *name);

bool dock_is_open(const struct dock_name *name);
/* NULL on failure. */
struct conduit *dock_dial_ring(const struct grant *grant, struct error *error);
/* For an accepted connection that is readable. Takes it over; NULL if it has no sound ticket. */
struct conduit *dock_admit(int fd, const struct service_key *key, struct ticket *ticket,
                           bool *is_ring);
