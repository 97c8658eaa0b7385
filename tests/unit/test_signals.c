/* signal_process and signal_group must refuse the ids that kill() treats specially. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "base/os/process.h"

/* Signal 0 is never delivered, and kill() itself would accept it for 0 and -1. */
Test(signals, no_id_below_two_is_signalled)
{
    for (pid_t id = -1; id < 2; id++) {
        cr_assert_not(signal_process(id, 0), "process %d", id);
        cr_assert_not(signal_group(id, 0), "group %d", id);
    }
    setpgid(0, 0);
    cr_assert(signal_process(getpid(), 0));
    cr_assert(signal_group(getpid(), 0));
    cr_assert_not(signal_process(-getpid(), 0));
    cr_assert_not(signal_group(-getpid(), 0));
}
