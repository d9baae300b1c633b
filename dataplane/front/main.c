/* tandem-front CONFIG: the built-in front end. */
#include "front.h"
#include "link/port.h"

int main(int argc, char **argv)
{
    struct tdm_error error = {"usage: tandem-front CONFIG"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    struct tdm_front front;
    if (!config || !tdm_eal_start(json_object_get(config, "dpdk"), &error) ||
        !tdm_front_start(&front, config, NULL, NULL, &error)) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    json_decref(config);

    while (!front.stopped)
        tdm_front_rest(&front, tdm_front_turn(&front), 0);
    return 0;
}
