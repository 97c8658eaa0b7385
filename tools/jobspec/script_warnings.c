#include "tools/jobspec/script_warnings.h"

#include <ctype.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "tools/jobspec/directives.h"

enum mistake {
    MISTAKE_NONE,
    MISTAKE_MISSPELT,
    MISTAKE_INDENTED,
    MISTAKE_LATE,
    MISTAKE_FOREIGN,
    MISTAKE_DEVICES,
    MISTAKE_KINDS
};

struct word {
    char text[NAME_MAX_BYTES];
};

static struct word word_at(const char *at)
{
    struct word word;
    size_t len = 0;

    while (len + 1 < sizeof(word.text) && (isalnum((unsigned char)at[len]) || at[len] == '_'))
        len++;
    snprintf(word.text, sizeof(word.text), "%.*s", (int)len, at);
    return word;
}

/*
 * Checks a comment line; `text` starts at its #. "# SBATCH" and "##SBATCH" get no warning, because
 * that is how people switch a directive off.
 */
static enum mistake mistake_in_comment(const char *text, bool is_indented, bool is_late)
{
    struct word mark = word_at(text + 1);
    const char *rest = text + 1 + strlen(mark.text);

    if (rest[strspn(rest, " \t")] != '-')
        return MISTAKE_NONE;
    if (directive_rest(text))
        return is_late ? MISTAKE_LATE : is_indented ? MISTAKE_INDENTED : MISTAKE_NONE;
    if (text_resembles(mark.text, "sbatch") || text_resembles(mark.text, "gpool"))
        return isupper((unsigned char)*mark.text) || strcmp(mark.text, "sbatch") == 0 ||
                       strcmp(mark.text, "gpool") == 0
                   ? MISTAKE_MISSPELT
                   : MISTAKE_NONE;
    return strcmp(mark.text, "PBS") == 0 || strcmp(mark.text, "BSUB") == 0 ? MISTAKE_FOREIGN
                                                                           : MISTAKE_NONE;
}

static bool names_devices(const char *line, size_t len)
{
    const char *at = memmem(line, len, "CUDA_VISIBLE_DEVICES", strlen("CUDA_VISIBLE_DEVICES"));

    if (!at || memchr(line, '#', (size_t)(at - line)))
        return false;
    /* This also matches os.environ["CUDA_VISIBLE_DEVICES"] = "0". */
    at += strlen("CUDA_VISIBLE_DEVICES");
    at += strspn(at, "\"'] ");
    return *at == '=' && isdigit((unsigned char)at[1 + strspn(at + 1, "\"' ")]);
}

/* The word that ends a here-document which starts on this line; empty if none does. */
static struct word document_end(const char *line, size_t len)
{
    const char *at = memmem(line, len, "<<", 2);

    if (at)
        at += 2 + strspn(at + 2, "- '\"\\");
    return word_at(at && !isdigit((unsigned char)*at) ? at : "");
}

static void warn(const char *name, int line, enum mistake mistake, int first_command, bool has_gpus)
{
    static const char *const texts[MISTAKE_KINDS] = {
        [MISTAKE_MISSPELT] = "this line is not read; did you mean #SBATCH?",
        [MISTAKE_INDENTED] = "this directive is not read, since it is indented",
        [MISTAKE_FOREIGN] = "#PBS and #BSUB lines are not read; write #SBATCH lines"};

    if (mistake == MISTAKE_LATE)
        log_line("warning: %s, line %d: this directive and any below it are not read, since line "
                 "%d is a command",
                 name, line, first_command);
    else if (mistake == MISTAKE_DEVICES)
        log_line("warning: %s, line %d: CUDA_VISIBLE_DEVICES is set by hand, %s", name, line,
                 has_gpus ? "and may name GPUs that are not the job's; gpool sets it"
                          : "but the job asks for no GPU; give --gpus");
    else
        log_line("warning: %s, line %d: %s", name, line, texts[mistake]);
}

void script_warn(const char *script, const char *name, bool has_gpus)
{
    enum {
        MOST_OF_A_KIND = 5
    };
    int counts[MISTAKE_KINDS] = {0}, number = 0, first_command = 0;
    struct word awaited = {""};

    for (const char *line = script, *end; *line; line = end + (*end != '\0')) {
        const char *text = line + strspn(line, " \t");
        size_t len = (size_t)((end = strchrnul(line, '\n')) - text);
        enum mistake mistake = MISTAKE_NONE;

        number++;
        /* A script that writes other scripts has their directives in here-documents. */
        if (*awaited.text) {
            if (len == strlen(awaited.text) && strncmp(text, awaited.text, len) == 0)
                *awaited.text = '\0';
        } else if (*text == '#') {
            mistake = mistake_in_comment(text, text != line, first_command > 0);
        } else if (script_line_is_command(line)) {
            first_command = first_command ? first_command : number;
            mistake = names_devices(text, len) ? MISTAKE_DEVICES : MISTAKE_NONE;
            awaited = document_end(text, len);
        }
        if (mistake &&
            counts[mistake]++ <
                (mistake == MISTAKE_MISSPELT || mistake == MISTAKE_INDENTED ? MOST_OF_A_KIND : 1))
            warn(name, number, mistake, first_command, has_gpus);
    }
}
