/* The message in which a worker sends a supervisor its job. */
#include <criterion/criterion.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/model/job_spec.h"
#include "worker/exec/launch_spec.h"
#include "worker/ipc/sandbox.h"
#include "worker/ipc/supervisor.h"

static struct arena arena;

static void free_arena(void)
{
    arena_free(&arena);
}

TestSuite(launch_spec, .timeout = 60, .fini = free_arena);

/* The strings of a list each end in NUL, and the literal's own NUL ends the last. */
#define LIST(literal) blob_of(literal, sizeof(literal))

static LaunchSpec least_spec(void)
{
    LaunchSpec spec = LAUNCH_SPEC__INIT;

    spec.arguments = LIST("true");
    spec.environment = LIST("A=1");
    return spec;
}

/* Returns what a supervisor makes of the message, or NULL if it refuses it. */
static const LaunchSpec *deliver_packed(blob packed)
{
    int fd = memfd_create("launch", MFD_CLOEXEC);

    cr_assert(launch_spec_send(fd, packed));
    lseek(fd, 0, SEEK_SET);

    const LaunchSpec *received = launch_spec_receive(fd, &arena);

    close(fd);
    return received;
}

static const LaunchSpec *deliver(const LaunchSpec *spec)
{
    return deliver_packed(codec_pack(&arena, spec));
}

Test(launch_spec, a_field_of_a_later_release_is_refused_wherever_it_is)
{
    ProtobufCMessageUnknownField unknown = {1000, PROTOBUF_C_WIRE_TYPE_VARINT, 1, (uint8_t[]){1}};
    SoftLimit limit = SOFT_LIMIT__INIT;
    DeviceFile device = DEVICE_FILE__INIT;
    LaunchSpec spec = least_spec();
    ProtobufCMessage *parts[] = {&spec.base, &limit.base, &device.base};

    spec.soft_limits = (SoftLimit *[]){&limit};
    spec.allowed_devices = (DeviceFile *[]){&device};
    spec.n_soft_limits = spec.n_allowed_devices = 1;
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        cr_assert_not_null(deliver(&spec));
        parts[i]->unknown_fields = &unknown;
        parts[i]->n_unknown_fields = 1;
        cr_expect_null(deliver(&spec), "in a %s", parts[i]->descriptor->name);
        parts[i]->n_unknown_fields = 0;
    }
}

Test(launch_spec, an_unfinished_list_or_a_sandbox_of_another_size_is_refused)
{
    static const char sandbox[sizeof(struct sandbox_request) + 1];
    LaunchSpec spec = least_spec();

    spec.arguments.len--;
    cr_expect_null(deliver(&spec));
    spec = least_spec();
    spec.environment.len--;
    cr_expect_null(deliver(&spec));
    spec = least_spec();
    spec.sandbox = blob_of(sandbox, sizeof(sandbox));
    cr_expect_null(deliver(&spec));
    spec.sandbox.len--;
    cr_expect_not_null(deliver(&spec));
}

Test(launch_spec, empty_strings_other_encodings_and_the_largest_script_arrive_unchanged)
{
    LaunchSpec spec = least_spec();

    spec.arguments = LIST("\0caf\xe9\0\0");
    spec.directory = "/caf\xe9";
    spec.script = memset(arena_alloc(&arena, SCRIPT_MOST_BYTES + 1), 0xff, SCRIPT_MOST_BYTES);

    const LaunchSpec *received = deliver(&spec);

    cr_assert_not_null(received);
    cr_expect(blob_equal(received->arguments, spec.arguments));
    cr_expect_str_eq(received->directory, spec.directory);
    cr_expect(strcmp(received->script, spec.script) == 0);
    cr_expect_str_empty(received->output_path);
}

Test(launch_spec, the_change_to_a_private_copy_keeps_the_rest)
{
    LaunchSpec spec = least_spec();
    struct buffer packed = {0};

    spec.copy = "/scratch/job";
    spec.cores = (uint32_t[]){0, 5};
    spec.n_cores = 2;
    codec_append(&packed, &spec);
    launch_use_copy(&packed);

    const LaunchSpec *received = deliver_packed(blob_of(packed.data, packed.len));

    spec.in_copy = true;
    cr_assert_not_null(received);
    cr_expect(blob_equal(codec_pack(&arena, received), codec_pack(&arena, &spec)));
    buffer_free(&packed);
}
