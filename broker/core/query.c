#include "broker/core/query.h"
#include "broker/core/explain/reasons.h"
#include "broker/core/explain/why.h"
#include "broker/core/fit/accounts.h"

bool core_quote(struct core *core, struct resource_request *request, Quote *quote,
                struct error *error)
{
    return billing_quote(core, request, quote, error);
}

const char *core_reach_reason(struct core *core, struct job *job, int64_t now_us)
{
    return reasons_out_of_reach(core, job, now_us);
}

const char *core_wait_reason(struct core *core, struct job *job, int64_t now_us)
{
    return reasons_for_waiting(core, job, now_us);
}

void core_explain(struct core *core, struct job *job, int64_t now_us, struct arena *arena,
                  Explanation *out)
{
    why_explain(core, job, now_us, arena, out);
}
