/* Finds the folders to check: the user's own, those of `gpool up`, and those of the services. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tools/daemons/services.h"
#include "tools/daemons/up_settings.h"
#include "tools/doctor/doctor.h"

const struct folder *doctor_folder_of(const struct doctor *doctor, enum folder_kind kind)
{
    VEC_EACH (folder, doctor->folders)
        if (folder->kind == kind)
            return folder;
    return NULL;
}

static void add(struct doctor *doctor, const char *path, struct folder folder)
{
    VEC_EACH (known, doctor->folders)
        if (strcmp(known->path, path) == 0)
            return;
    folder.path = arena_strdup(&doctor->arena, path);
    folder.is_unreadable = access(path, R_OK | X_OK) != 0;
    if (path_exists(path))
        VEC_PUSH(doctor->folders, folder);
}

static void add_folders_of_up(struct doctor *doctor)
{
    static const char *const roles[] = {[FOLDER_BROKER] = "broker", [FOLDER_WORKER] = "worker"};
    struct up_settings settings;
    struct error error;

    if (!up_settings_load(&doctor->arena, &settings, &error)) {
        doctor->check = "daemons";
        doctor_report(doctor, FINDING_PROBLEM, "%s", error.text);
        doctor_advise(doctor, "make it valid JSON again; it holds the options of 'gpool up'");
        return;
    }

    enum folder_kind last = settings.values[SETTING_NO_WORKER] ? FOLDER_BROKER : FOLDER_WORKER;

    for (enum folder_kind kind = FOLDER_BROKER; settings.values[SETTING_STATE] && kind <= last;
         kind++) {
        const char *log = doctor_shell_quote(doctor, daemon_log(&settings, roles[kind]).text);

        add(doctor, daemon_state(&settings, roles[kind]).text,
            (struct folder){kind, .start = "gpool up",
                            .log = arena_printf(&doctor->arena, "tail %s", log),
                            .declares_gpus = settings.values[SETTING_GPUS] != NULL});
    }
}

static void add_daemon(struct doctor *doctor, const char *path, enum folder_kind kind)
{
    const struct service *service = kind == FOLDER_BROKER ? &broker_service : &worker_service;
    struct folder folder = {kind};

    if (strcmp(path, service->state) == 0 && path_exists(service->options)) {
        folder.start = arena_printf(&doctor->arena, "sudo systemctl start %s", service->name);
        folder.log = arena_printf(&doctor->arena, "sudo journalctl -u %s", service->name);
    } else {
        folder.start = arena_printf(&doctor->arena, "%s --state %s, with its usual options",
                                    service->name, doctor_shell_quote(doctor, path));
    }
    add(doctor, path, folder);
}

static bool add_named(struct doctor *doctor, const char *path, struct error *error)
{
    if (access(path, R_OK | X_OK) != 0)
        return FAIL(error, "cannot read %s: %s", path, strerror(errno));
    if (!path_exists(path_format("%s/store.mdb", path).text))
        return FAIL(error, "%s has no store.mdb, so it is not a broker's or a worker's", path);
    /* Only a worker has a `logs` folder, and it makes that even before it has joined. */
    add_daemon(doctor, path,
               path_exists(path_format("%s/logs", path).text) ? FOLDER_WORKER : FOLDER_BROKER);
    return true;
}

bool doctor_find_folders(struct doctor *doctor, const char *states, struct error *error)
{
    struct path home = member_user_folder();

    if (member_exists(home.text) || (path_exists(home.text) && access(home.text, X_OK) != 0))
        add(doctor, home.text, (struct folder){FOLDER_USER});
    add_folders_of_up(doctor);
    if (!states) {
        add_daemon(doctor, broker_service.state, FOLDER_BROKER);
        add_daemon(doctor, worker_service.state, FOLDER_WORKER);
        return true;
    }
    for (char *rest = arena_strdup(&doctor->arena, states), *state;
         (state = strsep(&rest, FLAG_SEPARATOR));)
        if (!add_named(doctor, path_absolute(state).text, error))
            return false;
    return true;
}
