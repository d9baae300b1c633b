/* The thread that takes the front end's orders. See route.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct tdm_offloader;

/* `settings_path` names a JSON file that ovs/tandem_ovs/offloader.py writes, and may replace at any
 * time. NULL, with errno set, if the thread cannot be started. */
struct tdm_offloader *tdm_offloader_start(const char *settings_path);

/* Ends every route. */
void tdm_offloader_stop(struct tdm_offloader *offloader);

/* The rest is for the switch's pollers, and never waits. Any of them may give, and one takes. */

/* A message for which there is no room is lost. */
void tdm_offloader_give(struct tdm_offloader *offloader, const void *message, uint32_t len);

/* If it has a message for the front end, the second copies that and returns its length. */
bool tdm_offloader_has_answer(const struct tdm_offloader *offloader);
uint32_t tdm_offloader_take(struct tdm_offloader *offloader, void *message, uint32_t room);
