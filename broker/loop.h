#pragma once

#include "broker/broker.h"
#include "broker/net/listener.h"

/* Reads, decides, commits and sends. Returns the steady time by which to call it again. */
int64_t broker_step(struct broker *broker, struct listener *listener);
