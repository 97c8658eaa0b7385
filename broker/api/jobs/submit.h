/* Takes a submission in: all of it is checked, and only then is any of it saved and queued. */
#pragma once

#include "broker/broker.h"

void handle_submit(struct broker *broker, struct session *session, const Message *message);
