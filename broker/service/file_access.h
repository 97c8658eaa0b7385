/* Who may read and write which of the depot's shelves. Without a depot, nobody may. */
#pragma once

#include "broker/broker.h"
#include "broker/net/listener.h"

void handle_open_files(struct broker *broker, struct session *session, const Message *message);
/* Passes a request on to the depot. False if it is not allowed, or too much is waiting. */
bool files_take(struct broker *broker, struct session *session, blob request);
void files_deliver(struct broker *broker, struct listener *listener);

/* An unfinished submission holds its parcel, if it has one; -1 lets go. */
void files_hold(struct broker *broker, const SubmissionRecord *submission, int holds);
void files_set_rules(struct broker *broker);
