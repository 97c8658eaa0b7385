/* What to tell someone who waits for a job, when it will not get on until a person acts. */
#pragma once

#include "broker/service/broker.h"

/* A sentence about the unfinished job, or about one that it depends on; or NULL if all is well. */
const char *notice_about(struct broker *broker, struct job *job);
