/* Builds the broker's state in memory from its store, and frees it again. */
#pragma once

#include "broker/service/broker.h"

/* Loads the nodes and every unfinished job into the core. Finished jobs are not read. */
void broker_recover(struct broker *broker);
/* Frees the core and all sessions. The caller closes the store. */
void broker_free(struct broker *broker);
