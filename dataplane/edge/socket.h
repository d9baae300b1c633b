/* What the receiving and the sending packet sockets have in common. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TDM_SOCKET_QUEUE_BYTES = 16 << 20 };

/* It belongs for life to the network namespace with this descriptor. -1, and errno, if it fails. */
int tdm_socket_open(int namespace);

bool tdm_socket_set(int fd, int level, int name, int value);

/* With protocol 0, it receives nothing. */
bool tdm_socket_bind(int fd, int index, uint16_t protocol);
