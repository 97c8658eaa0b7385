/*
 * A stand-in for libnvidia-ml.so.1. STANDIN_GPUS lists its cards, as "NAME|MIB|BUS|UUID;...".
 * A card with 0 MiB does not report its memory. One named "lost" has fallen off the bus, and one
 * named "failing" gives only its UUID.
 * STANDIN_FAULT is "mismatch" or "crash".
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OK = 0,
    NOT_SUPPORTED = 3,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 18,
    MOST_CARDS = 16
};

static struct card {
    const char *name, *uuid;
    unsigned long long mib;
    unsigned bus;
} cards[MOST_CARDS];
static unsigned card_count;

int nvmlInit_v2(void);
const char *nvmlErrorString(int status);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct card **card);
int nvmlDeviceGetUUID(const struct card *card, char *text, unsigned size);
int nvmlDeviceGetName(const struct card *card, char *text, unsigned size);
int nvmlDeviceGetMemoryInfo(const struct card *card, unsigned long long total_free_used[3]);
int nvmlDeviceGetPciInfo_v3(const struct card *card, unsigned char info[68]);

int nvmlInit_v2(void)
{
    const char *fault = getenv("STANDIN_FAULT");

    if (fault && strcmp(fault, "crash") == 0)
        kill(getpid(), SIGKILL);
    if (fault)
        return VERSION_MISMATCH;
    for (char *rest = getenv("STANDIN_GPUS"); rest && card_count < MOST_CARDS; card_count++) {
        cards[card_count].name = strsep(&rest, "|");
        cards[card_count].mib = strtoull(strsep(&rest, "|"), NULL, 10);
        cards[card_count].bus = (unsigned)strtoul(strsep(&rest, "|"), NULL, 10);
        cards[card_count].uuid = strsep(&rest, ";");
    }
    return OK;
}

const char *nvmlErrorString(int status)
{
    return status == GPU_IS_LOST ? "GPU is lost" : "Driver/library version mismatch";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = card_count;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct card **card)
{
    *card = &cards[index];
    return strcmp((*card)->name, "lost") == 0 ? GPU_IS_LOST : OK;
}

int nvmlDeviceGetUUID(const struct card *card, char *text, unsigned size)
{
    snprintf(text, size, "%s", card->uuid);
    return OK;
}

int nvmlDeviceGetName(const struct card *card, char *text, unsigned size)
{
    snprintf(text, size, "%s", card->name);
    return strcmp(card->name, "failing") == 0 ? GPU_IS_LOST : OK;
}

int nvmlDeviceGetMemoryInfo(const struct card *card, unsigned long long total_free_used[3])
{
    total_free_used[0] = total_free_used[1] = card->mib << 20;
    total_free_used[2] = 0;
    return card->mib ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetPciInfo_v3(const struct card *card, unsigned char info[68])
{
    enum {
        BUS_OFFSET = 20
    };

    memset(info, 0, 68);
    memcpy(info + BUS_OFFSET, &card->bus, sizeof(card->bus));
    return OK;
}
