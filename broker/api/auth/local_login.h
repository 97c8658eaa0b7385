/*
 * Local login lets the accounts of the broker's own machine join without an operator. Whoever
 * connects to a Unix socket gets a token for the name of their account, which the kernel reports.
 */
#pragma once

#include "broker/service/broker.h"

/* Opens the socket at start-up, if an operator has turned local login on. A failure is logged. */
void local_login_open(struct broker *broker);
void local_login_close(struct broker *broker);
/* Answers one connection, and commits. Call it between steps, when `local_login_fd` is readable. */
void local_login_answer(struct broker *broker);
