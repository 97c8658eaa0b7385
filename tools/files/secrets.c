#include "tools/files/secrets.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/os/files.h"
#include "base/text.h"

enum {
    /* A private key of 16,384 bits fits in this much. */
    MOST_READ_BYTES = 16 * 1024,
    HUGGING_FACE_TOKEN_BYTES = 37
};

/* A pattern with a slash matches the last two parts of a path. */
/* clang-format off */
static const char *const secret_paths[] = {
    /* Variables and shells. */
    ".env", ".env.*", ".env[-_~]*", "*.env", ".envrc", ".*_history", ".secret", ".secrets",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml",
    /* Keys. */
    "id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk", "*.key", "*.p12",
    "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.keytab", "*.kdbx", ".gnupg", ".password-store",
    /* Servers and package indexes. */
    ".netrc", "_netrc", ".git-credentials", "git/credentials", ".config/gh", ".pypirc", ".npmrc",
    ".cargo/credentials*", ".gem/credentials", ".pgpass", ".my.cnf", ".htpasswd", ".vault-token",
    /* Clouds and containers. */
    ".aws", ".azure", ".oci", ".config/gcloud", ".boto", ".s3cfg", ".passwd-s3fs", "rclone.conf",
    ".rclone.conf", "credentials.json", "*[-_]credentials.json", "client_secret*.json",
    "service[-_]account*.json", ".kube", "kubeconfig", ".docker", ".dockercfg", ".terraformrc",
    "credentials.tfrc.json", "*.tfstate", "*.tfstate.backup", ".databrickscfg",
    /* Services for machine learning. */
    ".huggingface", "huggingface/token", "huggingface/stored_tokens", "hf_token", ".hf_token",
    "hf_token.txt", ".kaggle", "kaggle.json", ".comet.config", ".modal.toml", "clearml.conf",
    ".dvc/config.local"};

/*
 * Only these kinds of file, and those without an extension, are searched for a key. Source code and
 * documents may merely mention one.
 */
static const char *const key_extensions[] = {"*.pem", "*.json", "*.txt", "*.asc", "*.p8", "*.crt",
                                             "*.priv", "*.bak", "*.old", "*.orig"};
/* clang-format on */

static bool matches_any(const char *const *patterns, size_t count, const char *path)
{
    const char *name = path_base(path), *last_two = name - (name > path);

    while (last_two > path && last_two[-1] != '/')
        last_two--;
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], strchr(patterns[i], '/') ? last_two : name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static void read_start(const struct walk_entry *entry, char *text, size_t size)
{
    int fd = openat(entry->folder_fd, entry->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);

    text[MAX(got, 0)] = '\0';
    close_once(&fd);
}

static bool contains_secret(const struct walk_entry *entry)
{
    bool is_pem = fnmatch("*.pem", entry->name, FNM_CASEFOLD) == 0;
    bool may_be_key = !strchr(entry->name + 1, '.') ||
                      matches_any(key_extensions, ARRAY_LEN(key_extensions), entry->path);
    char text[MOST_READ_BYTES + 1];

    if (!is_pem && (!may_be_key || entry->info.st_size > MOST_READ_BYTES))
        return false;
    read_start(entry, text, sizeof(text));
    if (!text_starts_with(text, "#!") &&
        (strstr(text, "PRIVATE KEY-----") || strstr(text, "PRIVATE KEY BLOCK-----")))
        return true;
    /* A .pem file counts as secret unless it is a certificate or public key, which jobs do need. */
    if (is_pem)
        return !strstr(text, "CERTIFICATE-----") && !strstr(text, "PUBLIC KEY-----");

    const char *word = text_trim(text);

    return text_starts_with(word, "hf_") && strlen(word) == HUGGING_FACE_TOKEN_BYTES &&
           !strpbrk(word + strlen("hf_"), " \n_./-");
}

/* A link that is followed would send its target under the link's own, harmless name. */
static bool leads_to_secret(const struct walk_entry *link)
{
    char real[PATH_MAX];

    if (!realpath(path_format("/proc/self/fd/%d/%s", link->folder_fd, link->name).text, real))
        return false;
    for (char *end; (end = strrchr(real, '/')); *end = '\0')
        if (matches_any(secret_paths, ARRAY_LEN(secret_paths), real) || strcmp(end, "/.ssh") == 0)
            return true;
    return false;
}

bool secrets_match(const struct walk_entry *entry)
{
    return matches_any(secret_paths, ARRAY_LEN(secret_paths), entry->path) ||
           (entry->is_followed && leads_to_secret(entry)) ||
           (S_ISREG(entry->info.st_mode) && contains_secret(entry));
}
