/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Two ends of a reliable connection, both in this process. Any later error ends the program. */
#ifndef CONNECTION_H
#define CONNECTION_H

#include <stdbool.h>

#include <rdma/rdma_cma.h>

enum {
	MESSAGE_SIZE = 64
};

struct connection {
	struct rdma_cm_id *sender, *receiver;
	struct ibv_mr *inbox_mr;
	char inbox[MESSAGE_SIZE];
};

/* Connects through the first of this machine's addresses that works. False if none does. */
bool connection_open(struct connection *connection);
void connection_close(struct connection *connection);

/* Sends the buffer's first MESSAGE_SIZE bytes and returns what the other end received. */
const char *connection_send(struct connection *connection, void *buffer, uint32_t lkey);

#endif
