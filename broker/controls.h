/* Cancelling, holding, releasing and moving jobs. */
#pragma once

#include "broker/job_access.h"

/* Refuses a job's credential where one of these runs at another site than its own job does. */
bool controls_reach(struct broker *broker, struct session *session, struct job_range range);
void handle_control(struct broker *broker, struct session *session, const Message *message);
