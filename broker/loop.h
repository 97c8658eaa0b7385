/*
 * The broker program: start-up, recovery from the store, the table of routes, and the loop that
 * reads messages, steps the core, commits and sends.
 *
 * This folder may use all folders below broker/, and store, proto and base. Of broker/core it uses
 * only the public headers.
 */
#pragma once

#include "broker/net/listener.h"
#include "broker/service/broker.h"

/*
 * Runs one step: reads what has arrived, schedules, commits, and sends. Returns the steady time by
 * which it must be called again.
 */
int64_t broker_step(struct broker *broker, struct listener *listener);
