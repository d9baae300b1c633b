#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "base/clock.h"
#include "chain/step.h"
#include "fuzz.h"
#include "link/port.h"

static struct tdm_chain *chain;
static struct rte_ring *requests, *answers;
static uint64_t now_ns = TDM_SECOND;
static uint32_t newest_seq;

static bool forward(__rte_unused void *context, struct tdm_buffer *buffer)
{
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    REQUIRE(mbuf->pkt_len >= TDM_FRAME_MIN && mbuf->pkt_len <= TDM_FRAME_MAX);
    rte_pktmbuf_free(mbuf);
    return true;
}

static void start(void)
{
    struct tdm_error error;
    json_t *config = tdm_config_load(getenv("TANDEM_FUZZ_CHAIN"), &error);
    REQUIRE(config && tdm_eal_start(json_object_get(config, "dpdk"), &error));
    struct tdm_chain_host host = {.forward = forward};
    host.pool = tdm_pool_create(tdm_chain_mbufs_needed(config), sizeof(struct tdm_buffer), &error);
    requests = rte_ring_create("requests", TDM_RING_SIZE, SOCKET_ID_ANY, 0);
    answers = rte_ring_create("answers", TDM_RING_SIZE, SOCKET_ID_ANY, 0);
    REQUIRE(host.pool && requests && answers);
    REQUIRE(rte_eth_from_rings("workers", &answers, 1, &requests, 1, rte_socket_id()) >= 0);
    REQUIRE(tdm_port_start("net_ring_workers", host.pool, &host.worker_port, &error));
    chain = tdm_chain_create(config, &host, &error);
    REQUIRE(chain);
    json_decref(config);
}

void fuzz_chain_frame(const uint8_t *frame, uint32_t len, enum tdm_side side)
{
    if (!chain)
        start();
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(chain->host.pool);
    REQUIRE(mbuf);
    memcpy(rte_pktmbuf_append(mbuf, (uint16_t)len), frame, len);
    struct tdm_buffer *buffer = tdm_buffer_start(mbuf, side, now_ns, 0);
    tdm_chain_input(chain, &buffer, 1);
}

void fuzz_chain_answer(struct tdm_header header, const uint8_t *body, uint32_t len)
{
    header.seq = newest_seq - header.seq;
    struct rte_mbuf *mbuf = tdm_message_create(chain->host.pool, &header, body, len);
    REQUIRE(mbuf && rte_ring_enqueue(answers, mbuf) == 0);
}

void fuzz_chain_turn(unsigned ms)
{
    if (!chain)
        start();
    now_ns += ms * TDM_MILLISECOND;
    tdm_chain_advance(chain, (uint32_t)(now_ns / TDM_SECOND), now_ns);
    tdm_chain_poll(chain, now_ns);
    for (void *sent; rte_ring_dequeue(requests, &sent) == 0; rte_pktmbuf_free(sent)) {
        struct tdm_header header;
        REQUIRE(tdm_message_read(sent, &header));
        newest_seq = header.seq;
    }
    uint64_t held = chain->packets_in[0] + chain->packets_in[1] + chain->packets_made;
    for (unsigned reason = 0; reason < tdm_drop_count(); reason++)
        held -= chain->dropped[reason];
    REQUIRE(held - chain->packets_out <= rte_mempool_in_use_count(chain->host.pool));
}
