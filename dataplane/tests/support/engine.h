/* The scripted engine that rig.h describes. */
#pragma once

#include "link/worker.h"

/* `*worker` is set before the engine is first called. */
struct tdm_engine scripted_engine(struct tdm_worker **worker);
