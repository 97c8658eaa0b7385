/* The filter is written as BPF instructions, so that building gpool needs no BPF compiler. */
#include "proto/tasks/xdp_filter.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
    CONTEXT = BPF_REG_1,
    FRAME = BPF_REG_2,
    END = BPF_REG_3,
    VALUE = BPF_REG_4,
    VERSION_4_WITHOUT_OPTIONS = 0x45,
    FRAGMENT_BITS = 0x3fff,
    TO_PASS = INT16_MAX /* a placeholder for the offset of a jump to the final XDP_PASS */
};

#define LOAD(size, to, from, offset)                                                               \
    {                                                                                              \
        BPF_LDX | BPF_MEM | (size), to, from, offset                                               \
    }
#define LOAD_FIELD(size, field) LOAD(size, VALUE, FRAME, offsetof(struct frame_head, field))
#define PASS_IF(test, value)                                                                       \
    {                                                                                              \
        BPF_JMP32 | (test), VALUE, 0, TO_PASS, (int32_t)(value)                                    \
    }

static int load(int sockets, uint32_t address, uint16_t port)
{
    struct bpf_insn program[] = {
        LOAD(BPF_W, FRAME, CONTEXT, offsetof(struct xdp_md, data)),
        LOAD(BPF_W, END, CONTEXT, offsetof(struct xdp_md, data_end)),
        {BPF_ALU64 | BPF_MOV | BPF_X, VALUE, FRAME},
        {BPF_ALU64 | BPF_ADD, VALUE, .imm = sizeof(struct frame_head)},
        {BPF_JMP | BPF_JGT | BPF_X, VALUE, END, TO_PASS},
        LOAD_FIELD(BPF_H, ethernet.h_proto),
        PASS_IF(BPF_JNE, htons(ETH_P_IP)),
        LOAD_FIELD(BPF_B, ip),
        PASS_IF(BPF_JNE, VERSION_4_WITHOUT_OPTIONS),
        LOAD_FIELD(BPF_B, ip.protocol),
        PASS_IF(BPF_JNE, IPPROTO_UDP),
        LOAD_FIELD(BPF_H, ip.frag_off),
        PASS_IF(BPF_JSET, htons(FRAGMENT_BITS)),
        LOAD_FIELD(BPF_W, ip.daddr),
        PASS_IF(BPF_JNE, address),
        LOAD_FIELD(BPF_H, udp.dest),
        PASS_IF(BPF_JNE, port),
        /* return bpf_redirect_map(sockets, rx_queue_index, XDP_PASS) */
        LOAD(BPF_W, BPF_REG_2, CONTEXT, offsetof(struct xdp_md, rx_queue_index)),
        {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = sockets},
        {0},
        {BPF_ALU64 | BPF_MOV, BPF_REG_3, .imm = XDP_PASS},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect_map},
        {BPF_JMP | BPF_EXIT},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = XDP_PASS},
        {BPF_JMP | BPF_EXIT},
    };
    size_t pass = ARRAY_LEN(program) - 2;

    for (size_t i = 0; i < pass; i++)
        if (program[i].off == TO_PASS)
            program[i].off = (int16_t)(pass - i - 1);
    return bpf_prog_load(BPF_PROG_TYPE_XDP, "gpool_tasks", "", program, ARRAY_LEN(program), NULL);
}

int xdp_filter_attach(int interface_index, int sockets, uint32_t address, uint16_t port)
{
    struct bpf_link_create_opts generic = {.sz = sizeof(generic), .flags = XDP_FLAGS_SKB_MODE};
    int program = load(sockets, address, port);

    if (program < 0)
        return -1;

    int link = bpf_link_create(program, interface_index, BPF_XDP, NULL);

    /* A driver may refuse native XDP, for instance with jumbo frames. Fall back to generic XDP. */
    if (link < 0 && errno != EBUSY && errno != EEXIST)
        link = bpf_link_create(program, interface_index, BPF_XDP, &generic);
    close(program);
    return MAX(link, -1);
}
