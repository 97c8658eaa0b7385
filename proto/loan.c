#include "proto/loan.h"

#include <string.h>

#include "base/gpu_model.h"
#include "base/lists.h"
#include "base/names.h"
#include "base/text.h"

enum {
    LIST_MOST_BYTES = 4096,
    HOURS_MOST_BYTES = 256,
    MOST_UTC_OFFSET_S = 24 * 3600,
    SITE_KEY_BYTES = 32
};

bool loan_validate(const Loan *loan, struct error *error)
{
    const char *rest = loan->users;
    struct hours hours;

    if (loan->base.n_unknown_fields || !text_is_name(loan->site) ||
        loan->site_key.len != SITE_KEY_BYTES || loan->utc_offset_s < -MOST_UTC_OFFSET_S ||
        loan->utc_offset_s > MOST_UTC_OFFSET_S)
        return FAIL(error, "a loan is malformed, or from a newer gpool");
    if (!text_fits(loan->nodes, LIST_MOST_BYTES) || !text_fits(loan->users, LIST_MOST_BYTES) ||
        !text_fits(loan->hours, HOURS_MOST_BYTES) ||
        !text_fits(loan->gpu_model, GPU_MODEL_MAX_BYTES))
        return FAIL(error,
                    "a loan's nodes and users can have %d bytes, its hours %d and its models %d",
                    LIST_MOST_BYTES, HOURS_MOST_BYTES, GPU_MODEL_MAX_BYTES);
    for (struct list_item item; list_next(&rest, &item);) {
        char name[NAME_MAX_BYTES + 2];

        snprintf(name, sizeof(name), "%.*s", (int)item.len, item.text);
        if (!text_is_name(name))
            return FAIL(error, "'%s' cannot be a user's name; write it without the site", name);
    }
    return (!strchr(loan->nodes, '@') || FAIL(error, "write the nodes without their site")) &&
           node_list_validate(loan->nodes, error) && hours_parse(loan->hours, &hours, error);
}

struct opening loan_opening(const Loan *loan, int64_t now_us)
{
    struct hours hours;
    struct error error;

    if (!*loan->hours || !hours_parse(loan->hours, &hours, &error))
        return (struct opening){!*loan->hours, NEVER_US};
    return hours_at(&hours, loan->utc_offset_s, now_us);
}

bool loan_covers_node(const Loan *loan, const char *node)
{
    return !*loan->nodes || node_list_has(loan->nodes, name_split(node).name);
}

bool loan_covers_user(const Loan *loan, const char *user)
{
    return !*loan->users || list_has(loan->users, name_split(user).name);
}

bool loan_has_time(struct opening opening, bool preemptible, uint32_t limit_s, int64_t now_us)
{
    return opening.is_open && (preemptible || opening.until_us == NEVER_US ||
                               (limit_s && now_us + limit_s * SECOND_US <= opening.until_us));
}
