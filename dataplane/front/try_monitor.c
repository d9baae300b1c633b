/* tandem-try-monitor MODULE OPTIONS: loads and starts a monitor, to see whether a front end could.
 * OPTIONS is a JSON object. */
#include "steps/monitor/module.h"

static void discard(void *context, const char *text, size_t len)
{
    (void)context, (void)text, (void)len;
}

int main(int argc, char **argv)
{
    static struct tdm_loaded loaded = {.line = discard};
    struct tdm_error error = {"usage: tandem-try-monitor MODULE OPTIONS"};
    json_t *options = argc == 3 ? json_loads(argv[2], 0, NULL) : NULL;
    bool started = options && tdm_module_start(&loaded, argv[1], options, &error);
    tdm_module_stop(&loaded);
    json_decref(options);
    if (!started)
        fprintf(stderr, "%s\n", error.text);
    return !started;
}
