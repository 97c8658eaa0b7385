#include "worker/libexec/sandbox/homes.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/os/files.h"

enum {
    LOWEST_PERSONAL_UID = 1000,
    /* A folder with this many homes is hidden whole, since each mount slows the next one down. */
    MANY_HOMES = 32,
    MOUNTINFO_MOST_BYTES = 64 * 1024 * 1024
};

const char *path_within(const char *path, const char *folder)
{
    size_t len = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

    if (strncmp(path, folder, len) != 0 || (path[len] && path[len] != '/'))
        return NULL;
    return strcmp(path, "/") == 0 ? "" : path + len;
}

/* The kernel writes blanks and backslashes as three octal digits. */
static const char *next_field(char **line)
{
    char *field = strsep(line, " "), *out = field;

    if (!field)
        return "";
    for (const char *in = field; *in; in++) {
        bool is_escape = *in == '\\' && strspn(in + 1, "01234567") >= 3;

        *out++ = (char)(is_escape ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += is_escape ? 3 : 0;
    }
    *out = '\0';
    return field;
}

mount_table mount_table_read(struct arena *arena)
{
    struct buffer text = {0};
    mount_table mounts = {0};
    struct error error;

    file_read("/proc/self/mountinfo", MOUNTINFO_MOST_BYTES, &text, &error);
    for (char *rest = arena_strdup(arena, buffer_text(&text)), *line;
         (line = strsep(&rest, "\n"));) {
        char *tail = strstr(line, " - ");
        struct mount_entry entry;

        if (!tail)
            continue;
        tail += strlen(" - ");
        next_field(&line);
        next_field(&line);
        entry.device = next_field(&line);
        entry.root = next_field(&line);
        entry.point = next_field(&line);
        entry.type = next_field(&tail);
        VEC_PUSH(mounts, entry);
    }
    buffer_free(&text);
    return mounts;
}

static const struct mount_entry *mount_of(const mount_table *mounts, const char *path)
{
    const struct mount_entry *found = NULL;

    VEC_EACH (each, *mounts)
        if (path_within(path, each->point) && (!found || path_within(each->point, found->point)))
            found = each;
    return found;
}

static const char *join(struct arena *arena, const char *folder, const char *rest)
{
    return arena_printf(arena, "%s%s", *rest && strcmp(folder, "/") == 0 ? "" : folder, rest);
}

void mount_table_aliases(const mount_table *mounts, struct arena *arena, const char *path,
                         path_list *aliases)
{
    const struct mount_entry *own = mount_of(mounts, path);

    if (!own)
        return;

    const char *inner = join(arena, own->root, path_within(path, own->point));

    VEC_EACH (other, *mounts) {
        const char *rest = path_within(inner, other->root);

        if (other == own || !rest || strcmp(other->device, own->device) != 0)
            continue;

        const char *alias = join(arena, other->point, rest);

        if (mount_of(mounts, alias) == other)
            VEC_PUSH(*aliases, alias);
    }
}

struct search {
    struct arena *arena;
    const mount_table *mounts;
    path_list homes;
    const char *folder; /* the one being listed */
};

/* Some accounts have a system folder as their home, and no job could run if that were hidden. */
static bool is_of_system(const char *path)
{
    return fnmatch("/@(|bin|sbin|lib*|etc|opt|var|var/lib|usr|usr/@(*bin|lib*|local|share)|"
                   "@(dev|proc|sys)?(/*))",
                   path, FNM_EXTMATCH) == 0;
}

static bool is_named_for_homes(const char *path)
{
    return fnmatch("?(*[-_.]|nfs|net)@(home?(s|dirs)|users)*([0-9])", path_base(path),
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static const char *parent_of(struct arena *arena, const char *path)
{
    return dirname(arena_strdup(arena, path));
}

static void add_home(struct search *search, const char *path)
{
    const char *parent = parent_of(search->arena, path);
    const struct mount_entry *mount = mount_of(search->mounts, parent);
    struct path real;

    /* Looking at each home under an automounter would mount them all. */
    if (mount && strcmp(mount->type, "autofs") == 0 && strcmp(mount->point, parent) == 0)
        VEC_PUSH(search->homes, arena_strdup(search->arena, parent));
    else if (*path == '/' && realpath(path_format("%s/.", path).text, real.text) &&
             !is_of_system(real.text))
        VEC_PUSH(search->homes, arena_strdup(search->arena, real.text));
}

static void add_entry(void *context, const char *name)
{
    struct search *search = context;

    add_home(search, path_format("%s/%s", search->folder, name).text);
}

/* A directory service often lists no accounts, so the usual places count even if none is named. */
static void add_usual_places(struct search *search)
{
    glob_t found;

    if (glob("/{,*/}{home,homes,users}", GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++) {
            add_home(search, search->folder = found.gl_pathv[i]);
            /* Its entries may be links to homes elsewhere, or mounts of them. */
            folder_each(search->folder, add_entry, search);
        }
        globfree(&found);
    }
    VEC_EACH (mount, *search->mounts)
        if (is_named_for_homes(mount->point))
            add_home(search, mount->point);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_parents(struct search *search)
{
    size_t count = search->homes.len, siblings = 0;
    const char **parents = ARENA_ARRAY(search->arena, const char *, count + 1);

    if (count)
        qsort(search->homes.items, count, sizeof(char *), compare_texts);
    for (size_t i = 0; i < count; i++) {
        const char **home = &search->homes.items[i];

        parents[i] =
            i && compare_texts(home, home - 1) == 0 ? "/" : parent_of(search->arena, *home);
    }
    qsort(parents, count, sizeof(char *), compare_texts);
    for (size_t i = 0; i < count; i++) {
        siblings = i && strcmp(parents[i], parents[i - 1]) == 0 ? siblings + 1 : 1;
        if (siblings == (is_named_for_homes(parents[i]) ? 1 : MANY_HOMES) &&
            !is_of_system(parents[i]))
            VEC_PUSH(search->homes, parents[i]);
    }
}

/* An account with a login shell counts too, since older sites give people uids below 1000. */
static bool is_personal(const struct passwd *entry)
{
    return entry->pw_uid >= LOWEST_PERSONAL_UID ||
           fnmatch("*/@(nologin|false)", entry->pw_shell, FNM_EXTMATCH) != 0;
}

static void add_home_of(struct search *search, uid_t uid)
{
    const struct passwd *entry = getpwuid(uid);

    if (entry)
        add_home(search, entry->pw_dir);
}

path_list homes_find(struct arena *arena, const mount_table *mounts, uid_t job_uid)
{
    struct search search = {arena, mounts};

    add_usual_places(&search);
    for (const struct passwd *entry; (entry = getpwent());)
        if (is_personal(entry))
            add_home(&search, entry->pw_dir);
    endpwent();
    add_home_of(&search, getuid());
    /* Other jobs may run under the job's account, so permissions would not protect its home. */
    add_home_of(&search, job_uid);
    add_parents(&search);
    return search.homes;
}
