/* What `gpool sites` shares with `gpool admin trust`, `lend` and `revoke`. */
#pragma once

#include "tools/print/json.h"
#include "tools/submit/context.h"

/* Describes a loan's terms in words, like "2 GPUs on each node; preemptible jobs only". */
const char *loan_text(struct arena *arena, const Loan *loan);
json_t *json_of_loan(const Loan *loan);
/*
 * Lists the sites, and returns an editable copy of the user's site policy. Returns NULL on failure.
 */
SitePolicy *context_draft_site_policy(struct context *context, const SiteList **sites);
bool context_publish_site_policy(struct context *context, SitePolicy *draft);
