/* What the commands about sites share. */
#pragma once

#include "tools/print/json.h"
#include "tools/submit/context.h"

const char *loan_text(struct arena *arena, const Loan *loan);
json_t *json_of_loan(const Loan *loan);
/* NULL on failure. */
SitePolicy *context_draft_site_policy(struct context *context, const SiteList **sites);
bool context_publish_site_policy(struct context *context, SitePolicy *draft);
