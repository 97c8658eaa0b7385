/* A loan, as the commands about sites show it. */
#pragma once

#include "tools/gpool/json.h"

const char *loan_text(struct arena *arena, const Loan *loan);
json_t *json_of_loan(const Loan *loan);
