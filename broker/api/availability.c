#include "broker/api/availability.h"

#include "broker/service/account_checks.h"
#include "broker/service/disk_space.h"
#include "broker/service/effects.h"

enum {
    RETRY_MS = 1
};

bool availability_prepare(const struct request *request)
{
    struct broker *broker = request->broker;
    Refusal later = REFUSAL__INIT;

    if (!account_checks_are_done(broker, request->session->principal)) {
        later.text = "the broker is asking the nodes whether you have an account there; try again";
        later.retry_ms = RETRY_MS;
        /* This is routine, so it is not logged as other refusals are. */
        reply(request, MESSAGE_OF(REFUSAL, refusal, &later));
        return false;
    }
    if (disk_allows_starts(broker))
        core_schedule(broker->core, broker->now_us);
    broker_apply(broker);
    return true;
}
