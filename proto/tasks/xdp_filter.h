/*
 * The BPF program that steers one UDP port's frames to AF_XDP sockets, and the headers it expects.
 */
#pragma once

#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <stdint.h>

struct __attribute__((packed)) frame_head {
    struct ethhdr ethernet;
    struct iphdr ip; /* without options */
    struct udphdr udp;
};

/*
 * Attaches the filter. `sockets` is an XSKMAP indexed by queue; frames on a queue without a socket
 * go on to the kernel. The address and the port are in network order. Returns the descriptor that
 * keeps the filter attached, or -1 with errno set.
 */
int xdp_filter_attach(int interface_index, int sockets, uint32_t address, uint16_t port);
