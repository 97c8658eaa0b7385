#include <criterion/criterion.h>

#include "tests/unit/random.h"
#include "worker/attempt/state.h"

TestSuite(attempt_state, .timeout = 60);

Test(attempt_state, in_any_order_of_events_a_job_starts_at_most_once_and_ends_before_it_is_freed)
{
    int complete_lives = 0;

    for (uint64_t round = 0; round < 2000; round++) {
        enum attempt_state state = round % 2   ? ATTEMPT_READY
                                   : round % 4 ? ATTEMPT_CHECKING_GPUS
                                               : ATTEMPT_STAGING;
        int done[ACTION_COUNT] = {0};
        uint64_t seed = round;
        bool is_safe = true;

        for (int step = 0; step < 60 && !done[DO_RELEASE]; step++) {
            enum attempt_event event = random_below(&seed, EVENT_COUNT);
            enum attempt_action action = attempt_step(&state, event);

            if (action == DO_LAUNCH)
                is_safe &= event == EVENT_COMMITTED && !done[DO_LAUNCH] && !done[DO_FINISH];
            is_safe &= (action != DO_STOP_JOB && action != DO_SKIP_GPU_CHECK) || done[DO_LAUNCH];
            is_safe &= action != DO_ARCHIVE || (event == EVENT_ACKNOWLEDGED && done[DO_FINISH]);
            is_safe &= action != DO_RELEASE || (event == EVENT_COMMITTED && done[DO_ARCHIVE]);
            done[action]++;
        }
        cr_assert(is_safe, "round %d", (int)round);
        complete_lives += done[DO_LAUNCH] && done[DO_RELEASE];
    }
    cr_assert_gt(complete_lives, 300);
}
