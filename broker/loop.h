#pragma once

#include "broker/net/listener.h"
#include "broker/service/broker.h"

/* Reads, decides, commits and sends. Returns the steady time by which to call it again. */
int64_t broker_step(struct broker *broker, struct listener *listener);
