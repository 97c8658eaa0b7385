/* Cancelling, holding, releasing and moving jobs. */
#pragma once

#include "broker/service/job_access.h"

/* Refuses a job's credential where one of these runs at another site than its own job does. */
bool controls_reach(struct broker *broker, struct session *session, struct job_range range);
/* Releases the caller's jobs from a backup, and for an operator those of their whole site. */
void handle_release_restored(struct broker *broker, struct session *session,
                             const Message *message);
void handle_control(struct broker *broker, struct session *session, const Message *message);
