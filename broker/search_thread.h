/* Runs the core's errands, one at a time, on a thread that yields to everything else. */
#pragma once

#include "broker/broker.h"

struct searcher *searcher_open(void);
/* Cuts a search short. */
void searcher_close(struct broker *broker);
/* Readable when a search has ended. */
int searcher_fd(const struct searcher *searcher);
/* Hands the core a search that has ended. */
void searcher_collect(struct broker *broker);
/* Starts the next, if none runs. Without a searcher it runs at once. */
void searcher_feed(struct broker *broker);
