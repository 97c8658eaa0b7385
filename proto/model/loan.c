#include "proto/model/loan.h"

#include <string.h>

#include "base/lists.h"
#include "base/text.h"
#include "proto/model/gpu_model.h"
#include "proto/model/names.h"

enum {
    LIST_MOST_BYTES = 4096,
    HOURS_MOST_BYTES = 256,
    ZONE_MOST_BYTES = 256,
    MOST_UTC_OFFSET_S = 24 * 3600,
    SITE_KEY_BYTES = 32
};

static bool is_utc_offset(int32_t offset_s)
{
    return offset_s >= -MOST_UTC_OFFSET_S && offset_s <= MOST_UTC_OFFSET_S;
}

static bool zone_is_well_formed(const Loan *loan)
{
    for (size_t i = 0; i < loan->n_clock_changes; i++) {
        const ClockChange *change = loan->clock_changes[i];

        if (change->base.n_unknown_fields || !is_utc_offset(change->utc_offset_s) ||
            change->at_s <= (i ? loan->clock_changes[i - 1]->at_s : 0) ||
            change->at_s > NEVER_US / SECOND_US / 2)
            return false;
    }
    return loan->n_clock_changes <= LOAN_MOST_CLOCK_CHANGES && is_utc_offset(loan->utc_offset_s) &&
           text_fits(loan->time_zone, ZONE_MOST_BYTES);
}

bool loan_validate(const Loan *loan, struct error *error)
{
    const char *rest = loan->users;
    struct weekly_hours hours;

    if (loan->base.n_unknown_fields || !text_is_name(loan->site) ||
        loan->site_key.len != SITE_KEY_BYTES || !zone_is_well_formed(loan))
        return FAIL(error, "a loan is malformed, or from a newer gpool");
    if (!text_fits(loan->nodes, LIST_MOST_BYTES) || !text_fits(loan->users, LIST_MOST_BYTES) ||
        !text_fits(loan->hours, HOURS_MOST_BYTES) ||
        !text_fits(loan->gpu_model, GPU_MODEL_MAX_BYTES))
        return FAIL(error,
                    "a loan's lists of nodes and users can have at most %d bytes each, its hours "
                    "%d and its GPU models %d",
                    LIST_MOST_BYTES, HOURS_MOST_BYTES, GPU_MODEL_MAX_BYTES);
    for (struct list_item item; list_next(&rest, &item);) {
        char name[NAME_MAX_BYTES + 2];

        snprintf(name, sizeof(name), "%.*s", (int)item.len, item.text);
        if (!text_is_name(name))
            return FAIL(error, "'%s' cannot be a user's name; write it without the site", name);
    }
    return (!strchr(loan->nodes, '@') || FAIL(error, "write the nodes without their site")) &&
           node_list_validate(loan->nodes, error) && weekly_hours_parse(loan->hours, &hours, error);
}

int32_t loan_utc_offset_s(const Loan *loan, int64_t now_us)
{
    for (size_t i = loan->n_clock_changes; i-- > 0;)
        if (loan->clock_changes[i]->at_s * SECOND_US <= now_us)
            return loan->clock_changes[i]->utc_offset_s;
    return loan->utc_offset_s;
}

struct opening loan_opening(const Loan *loan, int64_t now_us)
{
    struct weekly_hours hours;
    struct error error;

    if (!*loan->hours || !weekly_hours_parse(loan->hours, &hours, &error))
        return (struct opening){!*loan->hours, NEVER_US};

    struct opening opening = weekly_hours_at(&hours, loan_utc_offset_s(loan, now_us), now_us);

    /* If daylight saving time starts or ends before `until_us`, that time moves with it. */
    for (size_t i = 0; i < loan->n_clock_changes && opening.until_us != NEVER_US; i++) {
        int64_t change_us = loan->clock_changes[i]->at_s * SECOND_US;

        if (change_us <= now_us || change_us > opening.until_us)
            continue;

        struct opening after =
            weekly_hours_at(&hours, loan->clock_changes[i]->utc_offset_s, change_us);

        opening.until_us = after.is_open == opening.is_open ? after.until_us : change_us;
    }
    return opening;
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
