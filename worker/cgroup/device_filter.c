#include "worker/cgroup/device_filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    VERDICT = BPF_REG_0,
    CONTEXT = BPF_REG_1,
    TYPE = BPF_REG_2,
    MAJOR = BPF_REG_3,
    MINOR = BPF_REG_4,
    TYPE_MASK = 0xffff,
    VERDICT_STEPS = 2
};

typedef VEC(struct bpf_insn) program;

static void load(program *steps, uint8_t target, size_t offset)
{
    VEC_PUSH(*steps,
             (struct bpf_insn){BPF_LDX | BPF_MEM | BPF_W, target, CONTEXT, (int16_t)offset});
}

static void skip_if(program *steps, uint8_t source, uint8_t test, uint32_t value, int16_t count)
{
    VEC_PUSH(*steps, (struct bpf_insn){BPF_JMP | test, source, 0, count, (int32_t)value});
}

static void decide(program *steps, bool allowed)
{
    VEC_PUSH(*steps, (struct bpf_insn){BPF_ALU64 | BPF_MOV, VERDICT, 0, 0, allowed});
    VEC_PUSH(*steps, (struct bpf_insn){BPF_JMP | BPF_EXIT});
}

/* Allows block devices and the listed files, denies the listed majors, and allows the rest. */
static program compile(const struct job_cgroup_limits *limits)
{
    program steps = {0};

    load(&steps, TYPE, offsetof(struct bpf_cgroup_dev_ctx, access_type));
    load(&steps, MAJOR, offsetof(struct bpf_cgroup_dev_ctx, major));
    load(&steps, MINOR, offsetof(struct bpf_cgroup_dev_ctx, minor));
    VEC_PUSH(steps, (struct bpf_insn){BPF_ALU64 | BPF_AND, TYPE, 0, 0, TYPE_MASK});
    skip_if(&steps, TYPE, BPF_JEQ, BPF_DEVCG_DEV_CHAR, VERDICT_STEPS);
    decide(&steps, true);
    for (uint32_t i = 0; i < limits->file_count; i++) {
        skip_if(&steps, MAJOR, BPF_JNE, limits->files[i].major, 1 + VERDICT_STEPS);
        skip_if(&steps, MINOR, BPF_JNE, limits->files[i].minor, VERDICT_STEPS);
        decide(&steps, true);
    }
    for (uint32_t i = 0; i < limits->major_count; i++) {
        skip_if(&steps, MAJOR, BPF_JNE, limits->majors[i], VERDICT_STEPS);
        decide(&steps, false);
    }
    decide(&steps, true);
    return steps;
}

bool device_filter_attach(const char *folder, const struct job_cgroup_limits *limits)
{
    program steps = compile(limits);
    union bpf_attr call;

    /* The kernel requires every unused byte to be zero, which an initializer does not promise. */
    memset(&call, 0, sizeof(call));
    call.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    call.insns = (uintptr_t)steps.items;
    call.insn_cnt = (uint32_t)steps.len;
    call.license = (uintptr_t) "";

    int filter = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &call, sizeof(call));
    int cgroup = filter < 0 ? -1 : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    memset(&call, 0, sizeof(call));
    call.target_fd = (uint32_t)cgroup;
    call.attach_bpf_fd = (uint32_t)filter;
    call.attach_type = BPF_CGROUP_DEVICE;
    call.attach_flags = BPF_F_ALLOW_MULTI;

    bool attached = cgroup >= 0 && syscall(SYS_bpf, BPF_PROG_ATTACH, &call, sizeof(call)) == 0;

    if (filter >= 0)
        close(filter);
    if (cgroup >= 0)
        close(cgroup);
    VEC_FREE(steps);
    return attached;
}
