#include <criterion/criterion.h>

#include "proto/model/names.h"

static const struct naming at_b = {"b", "home"}, at_home = {"home", "home"};

Test(names, a_list_keeps_its_separators)
{
    struct arena arena = {0};

    cr_assert_str_eq(names_to_local(&arena, at_b, "kim, kim@b,kim@c kim@bb"),
                     "kim@home, kim,kim@c kim@bb");
    cr_assert_str_eq(names_to_local(&arena, (struct naming){"b", ""}, "kim,kim@b"), "kim,kim@b");
    cr_assert_str_eq(names_typed_to_local(&arena, "b", "kim,lee@b,kim@home"), "kim,lee,kim@home");
    arena_free(&arena);
}

Test(names, a_reason_changes_only_where_the_core_has_put_a_name)
{
    /* The reason, who ended the job and its node, and then the first two as site b reads them. */
    static const char *const cases[][5] = {
        {"cancelled by kim", "kim", "", "cancelled by kim@home", "kim@home"},
        {"requeued by kim@b", "kim@b", "vm", "requeued by kim", "kim"},
        {"node vm was declared lost by kim", "kim", "vm",
         "node vm@home was declared lost by kim@home", "kim@home"},
        {"node vm@b was revoked by kim@b", "kim@b", "vm@b", "node vm was revoked by kim", "kim"},
        {"node vm@b was unreachable for 5m", "the broker", "vm@b", "node vm was unreachable for 5m",
         "the broker"},
        {"preempted by job 12 of kim, in QoS kim", "kim", "vm",
         "preempted by job 12 of kim@home, in QoS kim", "kim@home"},
        {"cannot run vm: cancelled by kim", "node vm", "vm", "cannot run vm: cancelled by kim",
         "node vm@home"},
        {"node vm2 has no vm", "", "vm", "node vm2 has no vm", ""},
    };
    struct arena arena = {0};

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        const char *const *each = cases[i];

        cr_assert_str_eq(reason_to_local(&arena, at_b, each[0], each[1], each[2]), each[3]);
        cr_assert_str_eq(ended_by_to_local(&arena, at_b, each[1]), each[4]);
        cr_assert_str_eq(reason_to_local(&arena, at_home, each[0], each[1], each[2]), each[0]);
        cr_assert_str_eq(ended_by_to_local(&arena, at_home, each[1]), each[1]);
    }
    arena_free(&arena);
}
