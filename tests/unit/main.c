#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

/*
 * Criterion's runner leaks memory when tests have timeouts, so this main calls _exit to skip the
 * leak check. Each test runs in a process of its own, which is still checked.
 */
int main(int argc, char **argv)
{
    struct criterion_test_set *tests = criterion_initialize();
    bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);

    criterion_finalize(tests);
    fflush(NULL);
    _exit(passed ? 0 : 1);
}
