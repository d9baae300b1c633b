/* SPDX-License-Identifier: GPL-2.0-only */
#include "connections.h"

#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "datagrams.h"
#include "packet/checksum.h"

enum { SYNS = 1 << 12, SYN_MAX = 184 };

struct tdm_connections {
    struct tdm_connections_config config;
    const struct tdm_snort_hooks *hooks;
    struct tdm_connection_table table;
    uint32_t now; /* seconds, by the latest frame */
    uint16_t last_space;
    struct tdm_datagrams datagrams;
    /* The latest SYNs. Those known to have met an earlier session are safe from the many others. */
    struct syn {
        uint32_t tag, len;
        uint8_t frame[SYN_MAX];
    } first_syns[SYNS], later_syns[SYNS];
};

struct tdm_connections *tdm_connections_create(const struct tdm_connections_config *config,
                                               const struct tdm_snort_hooks *hooks)
{
    struct tdm_connections *self = calloc(1, sizeof *self);
    if (!self || !tdm_connection_table_init(&self->table, config->capacity)) {
        tdm_connections_destroy(self);
        return NULL;
    }
    self->config = *config;
    self->hooks = hooks;
    return self;
}

void tdm_connections_destroy(struct tdm_connections *self)
{
    if (self)
        tdm_connection_table_free(&self->table);
    free(self);
}

static uint16_t new_space(struct tdm_connections *self)
{
    self->last_space = self->last_space % UINT16_MAX + 1;
    return self->last_space;
}

static struct tdm_snort_ends ends_of(const struct tdm_flow_key *key,
                                     const struct tdm_connection *connection)
{
    struct tdm_snort_ends ends = {.address = {key->address[0], key->address[1]},
                                  .port = {key->port[0], key->port[1]},
                                  .address_space = connection->space,
                                  .ipv6 = key->flags & TDM_KEY_IPV6};
    for (unsigned i = 0; i < TDM_VLANS_MAX; i++)
        ends.vlan = key->vlan[i] ? key->vlan[i] : ends.vlan;
    return ends;
}

static bool forget(struct tdm_connections *self, const struct tdm_flow_key *key,
                   struct tdm_connection *connection)
{
    struct tdm_snort_ends ends = ends_of(key, connection);
    bool deleted = self->hooks->session_delete && self->hooks->session_delete(&ends);
    if (connection->state == TDM_CONNECTION_BLOCKED && !deleted)
        connection->space = new_space(self);
    connection->state = TDM_CONNECTION_FORGOTTEN;
    return deleted;
}

bool tdm_connections_forget(struct tdm_connections *self, const struct tdm_flow_key *key)
{
    return forget(self, key, tdm_connection_table_find(&self->table, key, self->now, true));
}

/* A SYN is known by its connection and by the ACK that would answer it. */
static void keep_syn(struct syn syns[SYNS], const struct tdm_connection *connection,
                     const struct tdm_packet *packet, uint32_t answer)
{
    uint32_t tag = connection->tag + answer;
    struct syn *syn = &syns[tag % SYNS];
    if (packet->end > SYN_MAX || (packet->flags & TDM_P_HEAD))
        return;
    syn->tag = tag;
    syn->len = packet->end;
    memcpy(syn->frame, packet->data, packet->end);
}

static void recall_syn(const struct syn syns[SYNS], struct tdm_placing *placing, uint32_t ack)
{
    uint32_t tag = placing->connection->tag + ack;
    const struct syn *syn = &syns[tag % SYNS];
    if (syn->len && syn->tag == tag) {
        placing->syn = syn->frame;
        placing->syn_len = syn->len;
    }
}

/* Notes the state that a frame leaves its connection in. */
static void enter(const struct tdm_connections *self, struct tdm_placing *placing, uint8_t state)
{
    placing->expires =
        placing->connection->state == TDM_CONNECTION_FORGOTTEN && !self->hooks->session_delete;
    placing->connection->state = state;
}

static void follow_syn(struct tdm_connections *self, const struct tdm_flow_key *key,
                       const struct tdm_packet *packet, struct tdm_placing *placing)
{
    struct tdm_connection *connection = placing->connection;
    uint32_t answer = tdm_get32(packet->data + packet->l4 + 4) + 1;
    if (connection->state == TDM_CONNECTION_FINISHED)
        forget(self, key, connection);
    bool renews = connection->state == TDM_CONNECTION_FORGOTTEN;
    bool first = renews || connection->state == TDM_CONNECTION_UNKNOWN;
    keep_syn(first ? self->first_syns : self->later_syns, connection, packet, answer);
    if (first) {
        enter(self, placing, renews ? TDM_CONNECTION_REOPENING : TDM_CONNECTION_OPENING);
        connection->handshake = answer;
    }
}

/* Whether Snort's session is of an earlier handshake than this SYN-ACK's. `afresh` says that the
 * front end knows of one. */
static bool is_stale(const struct tdm_connections *self, const struct tdm_flow_key *key,
                     const struct tdm_connection *connection, uint32_t seq, uint32_t ack,
                     bool afresh)
{
    struct tdm_snort_ends ends = ends_of(key, connection);
    bool other_syn = ack - connection->handshake > TDM_FRAME_MAX; /* a SYN may have data */
    switch (connection->state) {
    case TDM_CONNECTION_UNKNOWN:
        return afresh;
    case TDM_CONNECTION_OPENING:
        return afresh || other_syn;
    case TDM_CONNECTION_REOPENING:
        return other_syn;
    case TDM_CONNECTION_RESET: /* if Snort believed the reset, the SYN has renewed its session */
        return !self->hooks->session_is_answered || self->hooks->session_is_answered(&ends);
    case TDM_CONNECTION_FORGOTTEN:
        return true;
    default:
        return afresh || seq + ack != connection->handshake;
    }
}

static void follow_opening(struct tdm_connections *self, const struct tdm_flow_key *key,
                           const struct tdm_packet *packet, bool afresh,
                           struct tdm_placing *placing)
{
    struct tdm_connection *connection = placing->connection;
    uint32_t seq = tdm_get32(packet->data + packet->l4 + 4);
    uint32_t ack = tdm_get32(packet->data + packet->l4 + 8);
    if (is_stale(self, key, connection, seq, ack, afresh)) {
        forget(self, key, connection);
        recall_syn(self->first_syns, placing, ack);
        recall_syn(self->later_syns, placing, ack);
    }
    if (connection->state != TDM_CONNECTION_BLOCKED)
        enter(self, placing, TDM_CONNECTION_OPEN);
    connection->handshake = seq + ack;
}

static void follow_other(const struct tdm_connections *self, const struct tdm_header *header,
                         const struct tdm_packet *packet, struct tdm_placing *placing)
{
    uint8_t state = placing->connection->state;
    if (state == TDM_CONNECTION_BLOCKED)
        return;
    if (header->flags & TDM_H_CLOSED) {
        bool reset = state == TDM_CONNECTION_RESET || (tdm_packet_tcp_flags(packet) & TDM_TCP_RST);
        state = reset ? TDM_CONNECTION_RESET : TDM_CONNECTION_FINISHED;
    } else if (packet->end > packet->payload || state == TDM_CONNECTION_UNKNOWN ||
               state == TDM_CONNECTION_FORGOTTEN) {
        state = TDM_CONNECTION_OPEN;
    }
    enter(self, placing, state);
}

/* Snort keeps such a segment from its sessions. */
static bool has_bad_sum(const struct tdm_header *header, struct tdm_packet packet)
{
    if (header->flags & TDM_H_L4_SUM_OK && header->flags & TDM_H_L3_SUM_OK)
        return false;
    tdm_checksum_verify(&packet);
    return packet.flags & TDM_P_BAD_SUM;
}

static struct tdm_placing place_segment(struct tdm_connections *self,
                                        const struct tdm_header *header,
                                        const struct tdm_packet *packet)
{
    uint8_t flags = tdm_packet_tcp_flags(packet);
    bool syn = (flags & (TDM_TCP_SYN | TDM_TCP_ACK | TDM_TCP_RST)) == TDM_TCP_SYN;
    bool admitted = syn || !self->config.drops_midstream || (header->flags & TDM_H_RESUMED);
    struct tdm_flow_key key;
    tdm_flow_key_make(&key, packet);
    struct tdm_connection *connection =
        tdm_connection_table_find(&self->table, &key, self->now, admitted);
    if (!connection)
        return (struct tdm_placing){.refused = true, .cause = TDM_CAUSE_MIDSTREAM};

    /* A SYN-ACK's session may be new already, and would be the worse for starting without a SYN. */
    bool afresh = header->flags & TDM_H_AFRESH;
    if (afresh && !(header->flags & TDM_H_OPENS))
        forget(self, &key, connection);
    struct tdm_placing placing = {.connection = connection};
    bool decides = (flags & TDM_TCP_SYN) || connection->state == TDM_CONNECTION_FORGOTTEN;
    if (decides && has_bad_sum(header, *packet))
        return (struct tdm_placing){.space = connection->space};
    if (syn)
        follow_syn(self, &key, packet, &placing);
    else if (header->flags & TDM_H_OPENS)
        follow_opening(self, &key, packet, afresh, &placing);
    else
        follow_other(self, header, packet, &placing);

    /* The rules judge this SYN by itself. The block stands until the other end has answered it. */
    if (syn && connection->state == TDM_CONNECTION_BLOCKED)
        return (struct tdm_placing){.space = new_space(self)};
    placing.space = connection->space;
    placing.expires &= placing.syn || !(packet->flags & TDM_P_HEAD); /* or its datagram would */
    return placing;
}

struct tdm_placing tdm_connections_place(struct tdm_connections *self,
                                         const struct tdm_header *header,
                                         const struct tdm_packet *packet)
{
    self->now = (uint32_t)(header->time_ns / TDM_SECOND);
    struct tdm_placing placing = {0};
    if (tdm_packet_is_tcp(packet))
        placing = place_segment(self, header, packet);
    if (placing.refused || !(packet->flags & (TDM_P_HEAD | TDM_P_TAIL)))
        return placing;

    /* A first fragment that hides its ports may belong to a connection that has moved. */
    bool hides_ports = (packet->flags & TDM_P_HEAD) && (packet->flags & TDM_P_MALFORMED) &&
                       self->last_space && !self->hooks->session_delete;
    bool joins = tdm_datagrams_place(&self->datagrams, packet, self->now, &placing.space);
    placing.refused = self->config.drops_evasions && (hides_ports || !joins);
    placing.cause = TDM_CAUSE_STREAM_ERROR;
    return placing;
}

void tdm_connections_blocked(const struct tdm_placing *placing)
{
    if (placing->connection)
        placing->connection->state = TDM_CONNECTION_BLOCKED;
}
