/* Checks that each key is intact, matches its certificate, and is private to its account. */
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"

struct inspection {
    struct doctor *doctor;
    const struct folder *folder;
    const char *quoted_path;
    uid_t owner;
    bool has_other_owner;
};

static const char *name_of(struct doctor *doctor, uid_t uid)
{
    const struct passwd *account = getpwuid(uid);

    return account ? arena_strdup(&doctor->arena, account->pw_name)
                   : arena_printf(&doctor->arena, "%u", (unsigned)uid);
}

/*
 * A command that was run under sudo can leave files that the folder's owner cannot read. In root's
 * folder only the keys matter, since root can read any file.
 */
static void inspect_owner(void *context, const char *name)
{
    struct inspection *inspection = context;
    struct doctor *doctor = inspection->doctor;
    struct path path = path_format("%s/%s", inspection->folder->path, name);
    struct stat file;

    if (inspection->has_other_owner || lstat(path.text, &file) != 0 ||
        file.st_uid == inspection->owner || (inspection->owner == 0 && !strstr(name, "key")))
        return;
    inspection->has_other_owner = true;
    doctor_report(doctor, FINDING_PROBLEM, "%s belongs to %s, but its folder to %s", path.text,
                  name_of(doctor, file.st_uid), name_of(doctor, inspection->owner));
    doctor_advise(doctor, "sudo chown -R %s %s", name_of(doctor, inspection->owner),
                  inspection->quoted_path);
}

/* Returns whether the file exists. */
static bool inspect_mode(struct doctor *doctor, const char *path)
{
    struct stat file;
    bool exists = stat(path, &file) == 0;

    if (exists && file.st_mode & (S_IRWXG | S_IRWXO)) {
        doctor_report(doctor, FINDING_PROBLEM, "%s is open to other accounts (mode %03o)", path,
                      file.st_mode & ACCESSPERMS);
        doctor_advise(doctor, "chmod 600 %s", doctor_shell_quote(doctor, path));
    }
    return exists;
}

/* Returns whether the key loads. */
static bool inspect_key(struct inspection *inspection, const char *name)
{
    struct doctor *doctor = inspection->doctor;
    struct path path = path_format("%s/%s", inspection->folder->path, name);
    struct error error;
    struct keys keys;
    bool exists = inspect_mode(doctor, path.text);

    if (keys_load(&keys, path.text, &error))
        return true;
    if (exists && inspection->has_other_owner && access(path.text, R_OK) != 0)
        return false;
    doctor_report(doctor, FINDING_PROBLEM, "%s", error.text);
    if (exists && access(path.text, R_OK) != 0)
        doctor_advise(doctor, "chmod 600 %s", doctor_shell_quote(doctor, path.text));
    else if (inspection->folder->kind == FOLDER_BROKER)
        doctor_advise(doctor, "gpool-broker --state %s --restore BACKUP", inspection->quoted_path);
    else
        doctor_advise(doctor, "restore it, or join again in a new folder with a new token");
    return false;
}

static void load_member(struct doctor *doctor, struct folder *folder)
{
    struct member *member = &folder->member;
    struct error error;

    if (!member_exists(folder->path)) {
        doctor_report(doctor, FINDING_PROBLEM, "the worker in %s has joined no grid", folder->path);
        doctor_advise(doctor, "give it a token from 'gpool admin invite worker'");
        return;
    }
    folder->is_member = member_load(member, folder->path, &error) &&
                        (blob_equal(member->identity.holder->key, key_blob(member->keys.public)) ||
                         FAIL(&error, "%s/key is not the key that joined", folder->path));
    if (folder->is_member)
        return;
    doctor_report(doctor, FINDING_PROBLEM, "%s", error.text);
    if (strstr(error.text, "is damaged; remove it,"))
        doctor_advise(doctor, "remove that file");
    else
        doctor_advise(doctor, "restore the folder, or join again in a new one with a new token");
}

static void inspect(struct doctor *doctor, struct folder *folder, const struct stat *status)
{
    struct inspection inspection = {doctor, folder, doctor_shell_quote(doctor, folder->path),
                                    status->st_uid};
    size_t before = doctor->findings.len;

    if (status->st_mode & (S_IWGRP | S_IWOTH)) {
        doctor_report(doctor, FINDING_PROBLEM,
                      "other accounts can replace the files in %s (mode %03o)", folder->path,
                      status->st_mode & ACCESSPERMS);
        doctor_advise(doctor, "chmod 700 %s", inspection.quoted_path);
    }
    folder_each(folder->path, inspect_owner, &inspection);
    if (path_exists(path_format("%s/site-key", folder->path).text))
        inspect_key(&inspection, "site-key");
    inspect_mode(doctor, path_format("%s/keyring", folder->path).text);
    if (inspect_key(&inspection, "key") && folder->kind != FOLDER_BROKER)
        load_member(doctor, folder);
    if (doctor->findings.len > before)
        return;
    if (folder->kind == FOLDER_BROKER)
        doctor_report(doctor, FINDING_OK, "the broker's key is private, in %s", folder->path);
    else
        doctor_report(doctor, FINDING_OK, "the key of %s %s is private, in %s",
                      role_name(folder->member.identity.holder->role),
                      folder->member.identity.holder->name, folder->path);
}

void check_keys(struct doctor *doctor)
{
    struct stat status;

    VEC_EACH (folder, doctor->folders) {
        if (!folder->is_unreadable && stat(folder->path, &status) == 0) {
            inspect(doctor, folder, &status);
        } else if (folder->kind == FOLDER_USER) {
            doctor_report(doctor, FINDING_PROBLEM, "you cannot read %s", folder->path);
            doctor_advise(doctor, "set GPOOL_HOME to a folder of your own, or: sudo chown -R %s %s",
                          name_of(doctor, geteuid()), doctor_shell_quote(doctor, folder->path));
        } else {
            doctor_report(doctor, FINDING_SKIPPED, "you cannot read %s", folder->path);
            doctor_advise(doctor, "sudo gpool doctor");
        }
    }
    if (doctor->folders.len)
        return;
    doctor_report(doctor, FINDING_PROBLEM, "there is no key in %s", member_user_folder().text);
    doctor_advise(doctor, "start a grid with 'gpool up', or join one with 'gpool join TOKEN'");
}
