/* tandem-front CONFIG: the built-in front end. */
#include "front.h"

int main(int argc, char **argv)
{
    static struct tdm_front front;
    struct tdm_error error = {"usage: tandem-front CONFIG"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    bool started = config && tdm_eal_start(json_object_get(config, "dpdk"), &error) &&
                   tdm_front_start(&front, config, NULL, NULL, &error);
    json_decref(config);
    if (started && tdm_front_run(&front, &error))
        return 0;
    fprintf(stderr, "error: %s\n", error.text);
    return 1;
}
