/*
 * Lets the accounts of the broker's own machine in. Whoever connects to a Unix socket is handed a
 * token for the name of their account, which the kernel vouches for.
 */
#pragma once

#include "broker/service/broker.h"

/* At start, if an operator has opened it. A failure is logged. */
void local_login_open(struct broker *broker);
void local_login_close(struct broker *broker);
/* Call between steps, when `broker->local_login_fd` is readable. It commits. */
void local_login_answer(struct broker *broker);
