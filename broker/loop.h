#pragma once

#include "broker/broker.h"
#include "broker/listener.h"

/* Serves until `stop_fd` turns readable. */
void broker_run(struct broker *broker, struct listener *listener, int stop_fd);
