/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#include <ifaddrs.h>
#include <poll.h>
#include <string.h>

#include <rdma/rdma_verbs.h>

#include "check.h"
#include "connection.h"

enum {
	TIMEOUT_MS = 5000
};

/* The id of the channel's next event, or NULL if that is of another type. */
static struct rdma_cm_id *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	MUST(rdma_get_cm_event(channel, &event) == 0);
	struct rdma_cm_id *id = event->event == type ? event->id : NULL;
	rdma_ack_cm_event(event);
	return id;
}

static struct rdma_cm_id *create_id(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	MUST(channel);
	MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
	return id;
}

static void destroy_id(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	rdma_destroy_id(id);
	rdma_destroy_event_channel(channel);
}

static void create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	MUST(rdma_create_qp(id, NULL, &attr) == 0);
}

static bool find_route(struct rdma_cm_id *id, struct sockaddr *to)
{
	return rdma_resolve_addr(id, NULL, to, TIMEOUT_MS) == 0 &&
	       await(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED) &&
	       rdma_resolve_route(id, TIMEOUT_MS) == 0 &&
	       await(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static bool connect_through(struct connection *connection, struct sockaddr *address)
{
	struct rdma_cm_id *listener = create_id();
	struct rdma_cm_id *sender = create_id();

	if (rdma_bind_addr(listener, address) || !listener->verbs || rdma_listen(listener, 1) ||
	    !find_route(sender, rdma_get_local_addr(listener))) {
		destroy_id(sender);
		destroy_id(listener);
		return false;
	}

	create_qp(sender);
	MUST(rdma_connect(sender, NULL) == 0);
	struct pollfd request = {.fd = listener->channel->fd, .events = POLLIN};
	if (poll(&request, 1, 2 * TIMEOUT_MS) != 1) {
		rdma_destroy_qp(sender);
		destroy_id(sender);
		destroy_id(listener);
		return false;
	}

	struct rdma_cm_id *receiver = await(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CLAIM(receiver);
	rdma_destroy_id(listener); /* the receiver keeps its channel */
	create_qp(receiver);
	MUST(rdma_accept(receiver, NULL) == 0);
	CLAIM(await(sender->channel, RDMA_CM_EVENT_ESTABLISHED));
	CLAIM(await(receiver->channel, RDMA_CM_EVENT_ESTABLISHED));

	connection->sender = sender;
	connection->receiver = receiver;
	connection->inbox_mr = rdma_reg_msgs(receiver, connection->inbox, MESSAGE_SIZE);
	MUST(connection->inbox_mr);
	return true;
}

bool connection_open(struct connection *connection)
{
	struct rdma_event_channel *probe = rdma_create_event_channel();
	struct ifaddrs *addresses;
	bool connected = false;

	if (!probe)
		return false;
	rdma_destroy_event_channel(probe);

	MUST(getifaddrs(&addresses) == 0);
	for (struct ifaddrs *one = addresses; one && !connected; one = one->ifa_next) {
		const int family = one->ifa_addr ? one->ifa_addr->sa_family : AF_UNSPEC;

		if (family == AF_INET || family == AF_INET6)
			connected = connect_through(connection, one->ifa_addr);
	}
	freeifaddrs(addresses);
	return connected;
}

void connection_close(struct connection *connection)
{
	rdma_disconnect(connection->sender);
	rdma_dereg_mr(connection->inbox_mr);
	rdma_destroy_qp(connection->sender);
	rdma_destroy_qp(connection->receiver);
	destroy_id(connection->sender);
	destroy_id(connection->receiver);
}

const char *connection_send(struct connection *connection, void *buffer, uint32_t lkey)
{
	struct ibv_sge sge = {.addr = (uintptr_t)buffer, .length = MESSAGE_SIZE, .lkey = lkey};
	struct ibv_wc wc;

	memset(connection->inbox, 0, MESSAGE_SIZE);
	MUST(rdma_post_recv(connection->receiver, NULL, connection->inbox, MESSAGE_SIZE,
			    connection->inbox_mr) == 0);
	MUST(rdma_post_sendv(connection->sender, NULL, &sge, 1, 0) == 0);
	CLAIM(rdma_get_send_comp(connection->sender, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CLAIM(rdma_get_recv_comp(connection->receiver, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	return connection->inbox;
}
