/* Turns the core's effects into writes to the store and queued messages. */
#pragma once

#include "broker/service/broker.h"

/* Carries out all effects that the core has produced since the last call. */
void broker_apply(struct broker *broker);
