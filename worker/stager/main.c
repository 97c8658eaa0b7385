/* gpool-stager: moves a job's files, on a connection of its own. See order.h. */
#include <string.h>
#include <sys/prctl.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/units.h"
#include "worker/stager/stager.h"

int main(int argc, char **argv)
{
    struct error error;

    if (argc != 4 || !list_has("in out tidy retry", argv[1]))
        die("only gpool-worker starts this program");

    struct stage stage = {argv[2], argv[3]};
    struct path order = stage_order_path(&stage, STAGES_FOLDER);

    /* The next worker starts its own. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    log_timestamps();
    crypto_start();
    if (strcmp(argv[1], "tidy") == 0) {
        stage_tidy(stage.state, strtoull(argv[3], NULL, 10) * MIB_BYTES);
    } else if (strcmp(argv[1], "retry") == 0) {
        stage_retry_all(stage.state);
    } else if (strcmp(argv[1], "in") == 0) {
        if (!stage_read_order(&stage, "-", &error))
            die("%s", error.text);

        struct stage_report report = stage_in(&stage);

        write_all(STDOUT_FILENO, &report, sizeof(report));
    } else if (stage_read_order(&stage, order.text, &error)) {
        stage_out(&stage);
    } else {
        log_line("%s; it is dropped", error.text);
        unlink(order.text);
    }
    arena_free(&stage.arena);
    return EXIT_SUCCESS;
}
