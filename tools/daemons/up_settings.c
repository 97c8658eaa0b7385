#include "tools/daemons/up_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/file.h>

#include "base/os/daemon.h"
#include "proto/auth/member.h"

enum {
    SETTINGS_MOST_BYTES = 64 * 1024
};

const struct flag up_flags[UP_FLAG_COUNT] = {
    [SETTING_GPUS] = {"gpus", 0, "MODEL:N[:MEM]", "use these GPUs instead of asking the driver",
                      true},
    [SETTING_CPUS] = {"cpus", 0, "N", "use this number of cores instead of the machine's"},
    [SETTING_MEM] = {"mem", 0, "SIZE", "use this much memory instead of the machine's"},
    [SETTING_RUN_AS] = {"run-as", 0, "ACCOUNT",
                        "run the jobs of users who have no account here as this account"},
    [SETTING_MAP] = {"map", 0, "FILE",
                     "map users to accounts here, with lines of USER@SITE = ACCOUNT"},
    [SETTING_GUESTS] = {"guests", 0, "FIRST-LAST",
                        "unused uids, from which each user without an account gets one"},
    [SETTING_SCRATCH] = {"scratch", 0, "DIR",
                         "the folder for sent files and guests' homes (default: /var/tmp)"},
    [SETTING_TASK_PORT] = {"task-port", 0, "PORT|off",
                           "the UDP port on which replicas take tasks (default: any free one)"},
    [SETTING_XDP] = {"xdp", 0, "INTERFACE",
                     "receive those tasks by AF_XDP on this interface; needs root"},
    [SETTING_CONFIG] = {"config", 0, "FILE",
                        "the rules file, with the policy, partitions, limits and prices"},
    [SETTING_LISTEN] = {"listen", 0, "HOST:PORT",
                        "like 0.0.0.0:7717 (default: a free port, this machine only)"},
    [SETTING_ADVERTISE] = {"advertise", 0, "HOST:PORT",
                           "the broker's address for other machines, which goes into tokens"},
    [SETTING_BROKER_STATE] = {"broker-state", 0, "DIR",
                              "run the broker that 'gpool admin leave' made in this folder"},
    [SETTING_STATE] = {"state", 0, "DIR",
                       "the folder for the daemons' data and logs (default: GPOOL_HOME)"},
    [SETTING_SITE] = {"site", 0, "NAME", "this site's name (default: home)"},
    [SETTING_NO_WORKER] = {"no-worker", 0, NULL, "run no jobs on this machine"},
    [UP_FLAG_WORKER] = {"worker", 0, NULL, "undo --no-worker"},
    [SETTING_NO_FORWARD] = {"no-forward", 0, NULL,
                            "switch off the broker that the site has moved away from"},
    [UP_FLAG_FORWARD] = {"forward", 0, NULL, "undo --no-forward"},
    [UP_FLAG_JSON] = {"json", 0, NULL, "print the status as JSON"},
};

static struct path settings_path(void)
{
    return path_format("%s/up.json", member_user_folder().text);
}

bool up_settings_load(struct arena *arena, struct up_settings *settings, struct error *error)
{
    struct path path = settings_path();
    struct buffer text = {0};
    json_error_t problem;

    *settings = (struct up_settings){0};
    if (!path_exists(path.text))
        return true;
    if (!file_read_text(path.text, SETTINGS_MOST_BYTES, &text, error))
        return false;

    json_t *stored = json_loads(buffer_text(&text), 0, &problem);

    buffer_free(&text);
    if (!stored)
        return FAIL(error, "%s, line %d: %s; correct the file", path.text, problem.line,
                    problem.text);
    for (int i = 0; i < SETTING_COUNT; i++) {
        const char *value = json_string_value(json_object_get(stored, up_flags[i].name));

        settings->values[i] = value ? arena_strdup(arena, value) : NULL;
    }
    json_decref(stored);
    return (settings->values[SETTING_STATE] && settings->values[SETTING_LISTEN]) ||
           FAIL(error, "%s lacks \"state\" or \"listen\"; correct the file", path.text);
}

bool up_settings_save(const struct up_settings *settings, struct error *error)
{
    json_t *stored = json_object();
    bool saved = true;

    for (int i = 0; saved && i < SETTING_COUNT; i++)
        if (settings->values[i] &&
            json_object_set_new(stored, up_flags[i].name, json_string(settings->values[i])) != 0)
            saved = FAIL(error, "--%s: '%s' is not UTF-8; choose another", up_flags[i].name,
                         settings->values[i]);

    char *text = json_dumps(stored, JSON_INDENT(2));

    saved = saved && file_write(settings_path().text, text, strlen(text), error);
    free(text);
    json_decref(stored);
    return saved;
}

bool up_settings_lock(struct error *error)
{
    struct path folder = member_user_folder();

    if (!folder_make_private(folder.text, error))
        return false;

    int fd = open(path_format("%s/up.lock", folder.text).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    /* Some network filesystems have no locks. The daemons' own locks still hold there. */
    if (fd >= 0)
        flock(fd, LOCK_EX);
    return fd >= 0 || FAIL(error, "cannot write in %s: %s", folder.text, strerror(errno));
}

struct path daemon_state(const struct up_settings *settings, const char *role)
{
    if (settings->values[SETTING_BROKER_STATE] && strcmp(role, "broker") == 0)
        return path_format("%s", settings->values[SETTING_BROKER_STATE]);
    return path_format("%s/%s", settings->values[SETTING_STATE], role);
}

struct path daemon_log(const struct up_settings *settings, const char *role)
{
    return path_format("%s/%s.log", settings->values[SETTING_STATE], role);
}

pid_t daemon_running(const struct up_settings *settings, const char *role)
{
    return settings->values[SETTING_STATE] ? daemon_pid(daemon_state(settings, role).text) : 0;
}
