/* Tries the input as each kind of content that messages carry, without the cost of signatures. */
#include <string.h>

#include "tests/fuzz/samples.h"

void fuzz_seeds(struct arena *arena)
{
    struct declaration declared = {.gpus = "a100:2:80G", .cpus = "8", .mem = "64G"};
    Inventory inventory;
    struct error error;

    seed_bytes(codec_pack(arena, sample_spec(arena, NULL)));
    seed_bytes(codec_pack(arena, sample_spec(arena, "1,3,10-20:5,2147483640-2147483647")));
    seed_bytes(codec_pack(arena, sample_context(arena)));
    REQUIRE(inventory_declare(arena, &declared, &inventory, &error));
    inventory.gpus[0]->uuid = "GPU-0";
    inventory.gpus[1]->uuid = "GPU-1";
    seed_bytes(codec_pack(arena, &inventory));
}

void fuzz_one(struct arena *arena, blob input)
{
    struct error error = {0};
    const JobSpec *spec = spec_unpack(arena, input, &error);
    blob name = {0};

    codec_find_field(
        input, protobuf_c_message_descriptor_get_field_by_name(&job_spec__descriptor, "name")->id,
        &name);
    if (accepted(spec, &error)) {
        REQUIRE(strcmp(blob_text(arena, name), spec->name) == 0);
        REQUIRE(spec_unpack(arena, codec_pack(arena, spec), &error));
        check_spec(arena, spec);
        check_launch(arena, spec, sample_context(arena));
    }

    const JobContext *context = context_unpack(arena, input, &error);

    if (accepted(context, &error))
        check_launch(arena, sample_spec(arena, NULL), context);
    accepted(inventory_validate(codec_unpack(arena, &inventory__descriptor, input), &error),
             &error);
}
