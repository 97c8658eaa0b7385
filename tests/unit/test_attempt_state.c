#include <criterion/criterion.h>

#include "tests/unit/random.h"
#include "worker/attempt/state.h"

TestSuite(attempt_state, .timeout = 60);

Test(attempt_state, in_any_order_of_events_a_job_starts_at_most_once_and_is_reported_first)
{
    int lives = 0;

    for (uint64_t round = 0; round < 2000; round++) {
        enum attempt_state state = round % 2   ? ATTEMPT_ACCEPTED
                                   : round % 4 ? ATTEMPT_CHECKING
                                               : ATTEMPT_STAGING;
        int done[DO_RELEASE + 1] = {0};
        uint64_t seed = round;
        bool sound = true;

        for (int step = 0; step < 60 && !done[DO_RELEASE]; step++) {
            enum attempt_event event = random_below(&seed, EVENT_ACKNOWLEDGED + 1);
            enum attempt_action action = attempt_step(&state, event);

            if (action == DO_LAUNCH)
                sound &= event == EVENT_COMMITTED && !done[DO_LAUNCH] && !done[DO_REPORT];
            sound &= (action != DO_SIGNAL && action != DO_HURRY) || done[DO_LAUNCH];
            sound &= action != DO_STRIKE || (event == EVENT_ACKNOWLEDGED && done[DO_REPORT]);
            sound &= action != DO_RELEASE || (event == EVENT_COMMITTED && done[DO_STRIKE]);
            done[action]++;
        }
        cr_assert(sound, "round %d", (int)round);
        lives += done[DO_LAUNCH] && done[DO_RELEASE];
    }
    cr_assert_gt(lives, 300);
}
