#include "flow/log_entry.h"

#include <resolv.h>
#include <string.h>

#include "flow/identity.h"

enum { MAC_LEN = 6 };

struct tdm_log_ends tdm_log_ends_of(const struct tdm_packet *packet)
{
    struct tdm_log_ends ends = {.depth = TDM_LOG_NOTHING};
    if (packet->flags & TDM_P_IP) {
        ends.depth = packet->flags & TDM_P_TRANSPORT ? TDM_LOG_TRANSPORT : TDM_LOG_IP;
        ends.source = ends.asker = (uint8_t)tdm_flow_key_make(&ends.key, packet);
    } else if (packet->len >= TDM_FRAME_MIN) {
        ends.depth = TDM_LOG_ETHERNET;
        memcpy(ends.key.address[0], packet->data + MAC_LEN, MAC_LEN);
        memcpy(ends.key.address[1], packet->data, MAC_LEN);
        memcpy(ends.key.vlan, packet->vlan, sizeof ends.key.vlan);
        ends.key.port[0] = packet->ether_type;
    }
    if (tdm_packet_is_icmp(packet)) {
        ends.icmp_type = (uint8_t)packet->dport;
        ends.icmp_code = (uint8_t)packet->sport;
        ends.asker ^= !(ends.key.flags & TDM_KEY_ICMP_MESSAGE) && !tdm_flow_is_opener(packet);
    }
    return ends;
}

static bool has_ports(uint8_t proto)
{
    return proto == IPPROTO_TCP || proto == IPPROTO_UDP;
}

static bool is_icmp(uint8_t proto)
{
    return proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6;
}

/* With no comma before or after. */
static void write_addresses(const struct tdm_log_ends *ends, FILE *out)
{
    const struct tdm_flow_key *key = &ends->key;
    char text[2][INET6_ADDRSTRLEN];
    for (unsigned end = 0; end < 2; end++)
        inet_ntop(key->flags & TDM_KEY_IPV6 ? AF_INET6 : AF_INET, key->address[end], text[end],
                  sizeof text[end]);
    fprintf(out, "\"src_ip\":\"%s\",\"dest_ip\":\"%s\"", text[ends->source], text[!ends->source]);
    bool whole = ends->depth == TDM_LOG_TRANSPORT;
    if (whole && has_ports(key->proto))
        fprintf(out, ",\"src_port\":%u,\"dest_port\":%u", key->port[ends->source],
                key->port[!ends->source]);
    if (!whole && (has_ports(key->proto) || is_icmp(key->proto)))
        return;
    struct tdm_community_id community = tdm_community_id(key, ends->asker);
    if (*community.text)
        fprintf(out, ",\"community_id\":\"%s\"", community.text);
}

static void write_protocol(const struct tdm_log_ends *ends, FILE *out)
{
    static const char *const names[UINT8_MAX + 1] = {
        [IPPROTO_ICMP] = "ICMP", [IPPROTO_IGMP] = "IGMP",        [IPPROTO_TCP] = "TCP",
        [IPPROTO_UDP] = "UDP",   [IPPROTO_GRE] = "GRE",          [IPPROTO_ESP] = "ESP",
        [IPPROTO_SCTP] = "SCTP", [IPPROTO_ICMPV6] = "IPv6-ICMP",
    };
    uint8_t proto = ends->key.proto;
    if (names[proto])
        fprintf(out, ",\"proto\":\"%s\"", names[proto]);
    else
        fprintf(out, ",\"proto\":\"%03u\"", proto);
    if (ends->depth == TDM_LOG_TRANSPORT && is_icmp(proto))
        fprintf(out, ",\"icmp_type\":%u,\"icmp_code\":%u", ends->icmp_type, ends->icmp_code);
}

static void write_mac(const char *name, const uint8_t *mac, FILE *out)
{
    fprintf(out, ",\"%s\":\"%02x:%02x:%02x:%02x:%02x:%02x\"", name, mac[0], mac[1], mac[2], mac[3],
            mac[4], mac[5]);
}

static void write_ends(const struct tdm_log_ends *ends, FILE *out)
{
    unsigned tags = 0;
    for (unsigned i = 0; i < TDM_VLANS_MAX; i++) {
        if (ends->key.vlan[i])
            fprintf(out, "%s%u", tags++ ? "," : ",\"vlan\":[", ends->key.vlan[i]);
    }
    if (tags)
        fputc(']', out);
    if (ends->depth == TDM_LOG_ETHERNET) {
        fprintf(out, ",\"ether\":{\"ether_type\":%u", ends->key.port[0]);
        write_mac("src_mac", ends->key.address[0], out);
        write_mac("dest_mac", ends->key.address[1], out);
        fputc('}', out);
    } else if (ends->depth != TDM_LOG_NOTHING) {
        fputc(',', out);
        write_addresses(ends, out);
        write_protocol(ends, out);
    }
}

static void write_decider(const struct tdm_log_entry *entry, FILE *out)
{
    if (entry->step)
        fprintf(out, ",\"step\":%u,\"kind\":\"%s\"", entry->step, entry->kind);
    if (entry->rule == TDM_DEFAULT_RULE)
        fputs(",\"rule\":\"default\"", out);
    else if (entry->rule != TDM_NO_RULE)
        fprintf(out, ",\"rule\":%" PRIu32, entry->rule);
    if (entry->line) {
        fputs(",\"line\":", out);
        json_dumpf(entry->line, out, JSON_ENCODE_ANY);
    }
    if (entry->side != TDM_SIDE_UNKNOWN)
        fprintf(out, ",\"from\":\"%s\"", entry->side == TDM_INSIDE ? "inside" : "outside");
}

static void write_frame(const uint8_t *frame, uint32_t len, FILE *out)
{
    enum { PIECE = 3 * 512 };
    char text[PIECE / 3 * 4 + 1];
    fputs(",\"packet\":\"", out);
    for (uint32_t at = 0; at < len; at += PIECE) {
        b64_ntop(frame + at, len - at < PIECE ? len - at : PIECE, text, sizeof text);
        fputs(text, out);
    }
    fputc('"', out);
}

void tdm_log_entry_write(const struct tdm_log_entry *entry, const uint8_t *frame, uint32_t len,
                         FILE *out)
{
    static const char *const types[] = {"drop", "firewall", "nat"};
    fprintf(out, "{\"timestamp\":\"%s\"", tdm_eve_time(entry->first_ns).text);
    if (entry->flow_id)
        fprintf(out, ",\"flow_id\":%" PRIu64, tdm_eve_flow_id(entry->flow_id));
    fprintf(out, ",\"event_type\":\"%s\"", types[entry->type]);
    write_ends(&entry->ends, out);
    if (entry->type == TDM_LOG_DROP) {
        fprintf(out, ",\"drop\":{\"reason\":\"%s\",\"packets\":%" PRIu64 ",\"bytes\":%" PRIu64,
                entry->reason, entry->packets, entry->bytes);
        write_decider(entry, out);
        fprintf(out, ",\"end\":\"%s\"%s}", tdm_eve_time(entry->last_ns).text,
                entry->left_out ? ",\"left_out\":true" : "");
    } else if (entry->type == TDM_LOG_FIREWALL) {
        fputs(",\"firewall\":{\"action\":\"allow\"", out);
        write_decider(entry, out);
        fputc('}', out);
    }
    if (entry->translated.depth != TDM_LOG_NOTHING) {
        fputs(",\"nat\":{", out);
        write_addresses(&entry->translated, out);
        if (entry->type == TDM_LOG_NAT)
            write_decider(entry, out);
        fputc('}', out);
    }
    if (frame)
        write_frame(frame, len, out);
    fputs("}\n", out);
}
