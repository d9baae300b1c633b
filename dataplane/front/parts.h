/* What the front end's own files ask of each other. */
#pragma once

#include "front.h"

/* front.c */

/* A turn of this shard's packets alone, or of all shards' if one thread has them. */
bool tdm_front_move_packets(struct tdm_front_shard *shard, uint64_t now_ns);

/* ports.c */

/* Starts a device, and gives each shard the number by which it sends there. The shards that have
 * queues also receive by it, and are woken by what arrives. */
bool tdm_front_open_port(struct tdm_front *front, const char *device, struct rte_mempool *pool,
                         uint16_t ports[TDM_SHARDS_MAX], struct tdm_error *error);

/* Sends what other shards have for this one's queues. True if there was anything. */
bool tdm_front_pass_on(struct tdm_front_shard *shard);
bool tdm_front_has_passed_all_on(const struct tdm_front_shard *shard);

/* requests.c */

/* Its context is the front end. */
tdm_control_fn tdm_front_serve;

/* For each turn while the editor is not idle. */
void tdm_front_advance_edit(struct tdm_front *front);

/* stopping.c */

extern atomic_bool tdm_front_stopping;

void tdm_front_catch_sigterm(void);
bool tdm_front_open_flows_file(struct tdm_front *front, const char *path, struct tdm_error *error);
bool tdm_front_restore_flows(struct tdm_front *front, struct tdm_error *error);

/* For the first shard's turns after SIGTERM. It stops the front end once the time has come. */
void tdm_front_watch_drain(struct tdm_front *front, uint64_t now_ns);
