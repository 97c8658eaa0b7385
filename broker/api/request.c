#include "broker/api/request.h"

#include "broker/service/site_rules.h"

const char *name_for(struct broker *broker, const Principal *reader, const char *full_name)
{
    return names_to_local(&broker->arena, site_rules_naming(broker, reader->site), full_name);
}

void reply(const struct request *request, const Message *message)
{
    session_send(&request->broker->sessions, request->session, message);
}

void reply_done(const struct request *request, uint64_t count, const char *warning)
{
    Done done = DONE__INIT;

    done.count = count;
    done.warning = (char *)warning;
    reply(request, MESSAGE_OF(DONE, done, &done));
}

void refuse(const struct request *request, const char *format, ...)
{
    struct error error;

    FORMAT_INTO(error.text, format);
    session_refuse(&request->broker->sessions, request->session, "%s", error.text);
}

void refuse_with(const struct request *request, Refusal *refusal)
{
    session_send_refusal(&request->broker->sessions, request->session, refusal);
}
