/* SPDX-License-Identifier: GPL-2.0-only */
#include "letting_go.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/hash.h"
#include "packet/hello.h"

#define LOOK_NS (50 * TDM_MILLISECOND)

enum { PORTS = UINT16_MAX + 1, BOTH_SIDES = 3 };

struct tdm_letting_go {
    char *path;
    uint64_t looked_ns;
    struct stat file; /* as it was read */
    json_t *content;
    uint32_t edition;
    bool held[PORTS];
};

static bool read_ports(struct tdm_letting_go *self)
{
    const json_t *spans = json_object_get(self->content, "ports");
    memset(self->held, false, sizeof self->held);
    for (size_t i = 0; i < json_array_size(spans); i++) {
        int first, last;
        if (json_unpack(json_array_get(spans, i), "[ii]", &first, &last) != 0 || first < 0)
            return false;
        for (int port = first; port <= last && port < PORTS; port++)
            self->held[port] = true;
    }
    return json_is_array(spans);
}

static void read_file(struct tdm_letting_go *self)
{
    json_error_t error = {.text = "it has no list of ports"};
    json_decref(self->content);
    self->content = json_load_file(self->path, 0, &error);
    if (!read_ports(self)) {
        fprintf(stderr, "WARNING: Tandem lets no flow go, as it cannot read %s: %s\n", self->path,
                error.text);
        memset(self->held, true, sizeof self->held);
    }
    self->edition = (uint32_t)tdm_hash_bytes(self->held, sizeof self->held, 0) | 1;
}

void tdm_letting_go_follow_rules(struct tdm_letting_go *self, uint64_t now_ns)
{
    if (self->edition && now_ns - self->looked_ns < LOOK_NS)
        return;
    self->looked_ns = now_ns;
    struct stat now;
    if (stat(self->path, &now) != 0)
        now = (struct stat){0};
    if (!self->edition || now.st_ino != self->file.st_ino || now.st_size != self->file.st_size ||
        now.st_ctim.tv_sec != self->file.st_ctim.tv_sec ||
        now.st_ctim.tv_nsec != self->file.st_ctim.tv_nsec)
        read_file(self);
    self->file = now;
}

struct tdm_letting_go *tdm_letting_go_create(const char *path)
{
    struct tdm_letting_go *self = calloc(1, sizeof *self);
    if (self && (self->path = strdup(path)))
        return self;
    free(self);
    return NULL;
}

void tdm_letting_go_destroy(struct tdm_letting_go *self)
{
    if (!self)
        return;
    json_decref(self->content);
    free(self->path);
    free(self);
}

uint32_t tdm_letting_go_edition(const struct tdm_letting_go *self)
{
    return self->edition;
}

void tdm_letting_go_report(const struct tdm_letting_go *self, json_t *out)
{
    json_t *rules = json_object_get(self->content, "holding_rules");
    if (rules)
        json_object_set(out, "holding_rules", rules);
}

static bool is_held(const struct tdm_letting_go *self, const struct tdm_packet *segment)
{
    const uint8_t *ports = segment->data + segment->l4;
    return self->held[tdm_get16(ports)] || self->held[tdm_get16(ports + 2)];
}

bool tdm_letting_go_wants_back(const struct tdm_letting_go *self, struct tdm_connection *connection,
                               const struct tdm_header *header, const struct tdm_packet *segment)
{
    if (header->flags & TDM_H_OPENS)
        connection->greeted = 0;
    if (header->flags & (TDM_H_OPENS | TDM_H_AFRESH))
        connection->away = false;
    if (!connection->away ||
        (tdm_packet_tcp_flags(segment) & (TDM_TCP_SYN | TDM_TCP_ACK)) != TDM_TCP_ACK)
        return false;
    return is_held(self, segment) || !(header->flags & (TDM_H_MAY_LET_GO | TDM_H_CLOSED));
}

struct tdm_verdict tdm_letting_go_review(const struct tdm_letting_go *self,
                                         struct tdm_connection *connection,
                                         const struct tdm_header *header,
                                         const struct tdm_packet *segment,
                                         struct tdm_verdict verdict)
{
    if (connection->away && verdict.action == TDM_DROP && verdict.cause == TDM_CAUSE_STREAM_ERROR)
        verdict = (struct tdm_verdict){.action = TDM_PASS}; /* it only lies beyond the gap */
    if (connection->greeted != BOTH_SIDES &&
        (tdm_packet_is_hello(segment, true) || tdm_packet_is_hello(segment, false)))
        connection->greeted = (connection->greeted | 1u << tdm_header_side(header)) & BOTH_SIDES;
    if (verdict.action != TDM_PASS || connection->greeted != BOTH_SIDES ||
        !(header->flags & TDM_H_MAY_LET_GO) || is_held(self, segment))
        return verdict;
    connection->away = true;
    return (struct tdm_verdict){.action = TDM_BYPASS, .cause = TDM_CAUSE_LET_GO};
}
