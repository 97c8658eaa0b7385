/* gpool-stager: chooses the command. stager.h describes the program. */
#include <string.h>
#include <sys/prctl.h>

#include "base/lists.h"
#include "base/log.h"
#include "base/parse/units.h"
#include "worker/libexec/stager/stager.h"

static void run_command(struct stage *stage, const char *command)
{
    struct path request = stage_request_path(stage, STAGES_FOLDER);
    struct error error;

    if (strcmp(command, "tidy") == 0) {
        stage_shrink_cache(stage->state, strtoull(stage->name, NULL, 10) * MIB_BYTES);
    } else if (strcmp(command, "retry") == 0) {
        stage_retry_all(stage->state);
    } else if (strcmp(command, "evict") == 0) {
        stage->report = copies_evict(
            stage->state, strcmp(stage->name, "all") == 0 ? NEVER_US : clock_wall_us(), 0);
    } else if (strcmp(command, "paths") == 0) {
        const SendPaths *asked = stage_read_message(stage, "-", &send_paths__descriptor, &error);

        if (!asked)
            die("%s", error.text);
        stage_send_paths(stage, asked);
    } else if (strcmp(command, "in") == 0) {
        if (!stage_read_request(stage, "-", &error))
            die("%s", error.text);
        stage->report = stage_in(stage);
    } else if (stage_read_request(stage, request.text, &error)) {
        stage_out(stage);
    } else {
        log_line("%s; removed that request", error.text);
        unlink(request.text);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4 || !list_has("in out paths tidy retry evict", argv[1]))
        die("only gpool-worker starts this program");

    struct stage stage = {argv[2], argv[3]};

    /* A stager ends with its worker. The next worker starts its own. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    log_timestamps();
    crypto_start();
    run_command(&stage, argv[1]);
    write_all(STDOUT_FILENO, &stage.report, sizeof(stage.report));
    arena_free(&stage.arena);
    return EXIT_SUCCESS;
}
