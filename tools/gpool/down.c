/* gpool down: stops the daemons that `gpool up` started. */
#include <inttypes.h>

#include "base/log.h"
#include "base/parse/units.h"
#include "tools/client/absent_members.h"
#include "tools/daemons/control.h"
#include "tools/gpool/commands.h"
#include "tools/gpool/notice.h"
#include "tools/gpool/status.h"

int command_down(struct context *context, int argc, char **argv)
{
    static const struct usage usage = {
        "gpool down", "",
        "Stop the broker and worker that 'gpool up' started. No job is lost: running jobs keep\n"
        "running, waiting jobs stay queued, and the next 'gpool up' picks up both.",
        "gpool cancel --all; gpool wait --all; gpool down"};
    struct up_settings settings;

    flags_parse(&usage, argc, argv, NULL, 0, 0);
    if (!up_settings_load(&context->arena, &settings, &context->error))
        return context_fail(context);
    if (!settings.values[SETTING_STATE]) {
        log_line("there is nothing to stop: 'gpool up' has started nothing from %s",
                 member_user_folder().text);
        return EXIT_SUCCESS;
    }
    if (!up_settings_lock(&context->error))
        return context_fail(context);

    const Summary *summary = daemon_running(&settings, "broker") ? status_ask(context) : NULL;
    const AbsentMembers *absent = context_absent_members(context);
    const char *behind = absent ? absent_members_text(&context->arena, absent) : NULL;

    if (!daemon_stop(&settings, "worker", &context->error) ||
        !daemon_stop(&settings, "broker", &context->error))
        return context_fail(context);
    if (status_has_moved_away(context, &settings)) {
        log_line("stopped; the site's grid at %s goes on",
                 context->client.connection.grid->address);
        if (behind)
            log_line("warning: %s cannot follow it there by themselves until the next 'gpool up'",
                     behind);
    } else if (summary && summary->running + summary->waiting) {
        log_line("stopped; %" PRIu64 " running job%s will keep running, and %" PRIu64
                 " will wait until the next 'gpool up'",
                 summary->running, plural(summary->running), summary->waiting);
    }
    return EXIT_SUCCESS;
}
