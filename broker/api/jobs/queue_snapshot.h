/* The queue's order in brief, for a watcher that already knows the jobs. */
#pragma once

#include "broker/broker.h"

void handle_read_queue_snapshot(struct broker *broker, struct session *session,
                                const Message *message);
