/* The program that steers one UDP port's frames to AF_XDP sockets, and the layout that it knows. */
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
 * `sockets` is an XSKMAP by queue; a queue without a socket goes on to the kernel. The address and
 * the port are in network order. Returns the descriptor that keeps it attached, or -1 with errno.
 */
int xdp_filter_attach(int interface_index, int sockets, uint32_t address, uint16_t port);
