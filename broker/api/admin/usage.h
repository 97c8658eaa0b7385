/* The attempts that have run, pruned or not, for reports and audits. The client adds them up. */
#pragma once

#include "broker/broker.h"

void handle_read_usage(struct broker *broker, struct session *session, const Message *message);
