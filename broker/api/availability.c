#include "broker/api/availability.h"

#include "broker/service/account_checks.h"
#include "broker/service/disk_space.h"
#include "broker/service/effects.h"

enum {
    RETRY_MS = 1
};

static bool prepare(const struct request *request, bool has_answers)
{
    struct broker *broker = request->broker;
    Refusal later = REFUSAL__INIT;

    if (!has_answers) {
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

bool availability_prepare(const struct request *request)
{
    return prepare(request, account_checks_ask_all(request->broker, request->session->principal));
}

bool availability_prepare_gpus(const struct request *request, const struct node_gpu *gpus,
                               size_t count)
{
    return prepare(request, account_checks_ask_about_gpus(
                                request->broker, request->session->principal, gpus, count));
}
