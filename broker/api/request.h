/* One message that a peer has sent, and the ways to answer it. */
#pragma once

#include "broker/service/broker.h"

struct request {
    struct broker *broker;
    struct session *session; /* the sender's */
    const Message *message;
    struct arena *arena; /* for what the handler reads and builds; emptied after the envelope */
};

/* Returns a full name as this member would type it, for a sentence that goes to them. */
const char *name_for(struct broker *broker, const Principal *reader, const char *full_name);

/* Each of these queues an answer, which leaves after the next commit. They copy their arguments. */
void reply(const struct request *request, const Message *message);
/* Answers with a Done message. `warning` is "" if there is none. */
void reply_done(const struct request *request, uint64_t count, const char *warning);
/* Answers with a Refusal of this text, and logs it. */
PRINTF_LIKE(2) void refuse(const struct request *request, const char *format, ...);
/* Answers with a Refusal that has further fields set, and logs it. */
void refuse_with(const struct request *request, Refusal *refusal);
