#include "chain/drop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME(symbol, name) name,
static const char *names[TDM_DROPS_MAX] = {TDM_DROP_REASONS(NAME)};
static unsigned count = TDM_DROPS_SHARED;

unsigned tdm_drop_count(void)
{
    return count;
}

const char *tdm_drop_name(enum tdm_drop reason)
{
    return names[reason];
}

enum tdm_drop tdm_drop_register(const char *name)
{
    for (unsigned reason = 0; reason < count; reason++) {
        if (strcmp(names[reason], name) == 0)
            return reason;
    }
    if (count == TDM_DROPS_MAX) {
        fprintf(stderr, "error: there are more than %d reasons for a drop\n", TDM_DROPS_MAX);
        abort();
    }
    names[count] = name;
    return count++;
}
