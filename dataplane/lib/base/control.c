#include "base/control.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

enum { REQUEST_MAX = 96 << 10, REPLY_MAX = 1 << 20, BACKLOG = 16 };
enum { LISTENER_POLL_MS = 10, CLIENT_POLL_MS = 1 };

bool tdm_control_open(struct tdm_control *control, const char *path, tdm_control_fn *handler,
                      void *context, struct tdm_error *error)
{
    *control =
        (struct tdm_control){.listener = -1, .client = -1, .handler = handler, .context = context};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || strlen(path) >= sizeof address.sun_path)
        return tdm_fail(error, "the control socket's path is missing or too long");
    memcpy(address.sun_path, path, strlen(path));
    unlink(path);
    control->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (control->listener < 0 ||
        bind(control->listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(control->listener, BACKLOG) != 0)
        return tdm_fail(error, "cannot listen on %s: %s", path, strerror(errno));
    return true;
}

static void drop_client(struct tdm_control *control)
{
    if (control->client >= 0)
        close(control->client);
    control->client = -1;
}

void tdm_control_close(struct tdm_control *control)
{
    drop_client(control);
    if (control->listener >= 0)
        close(control->listener);
}

int tdm_control_take_client(struct tdm_control *control)
{
    int client = control->client;
    control->client = -1;
    return client;
}

bool tdm_control_reply(int client, json_t *reply)
{
    char *out = json_dumps(reply, JSON_COMPACT);
    bool sent = out && send(client, out, strlen(out), MSG_NOSIGNAL) > 0;
    free(out);
    json_decref(reply);
    return sent;
}

static bool answer(struct tdm_control *control, const char *text, size_t len)
{
    json_t *request = json_loadb(text, len, 0, NULL);
    const char *command = json_string_value(json_object_get(request, "command"));
    json_t *reply = command ? control->handler(control->context, command, request) : NULL;
    json_decref(request);
    if (control->client < 0) {
        json_decref(reply);
        return false;
    }
    return tdm_control_reply(control->client,
                             reply ? reply : json_pack("{ss}", "error", "unknown request"));
}

void tdm_control_poll(struct tdm_control *control, uint64_t now_ns)
{
    if (now_ns < control->next_poll_ns)
        return;
    if (control->client < 0) {
        control->client = accept4(control->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        control->client_deadline_ns = now_ns + TDM_SECOND;
        if (control->client >= 0)
            setsockopt(control->client, SOL_SOCKET, SO_SNDBUF, &(int){REPLY_MAX}, sizeof(int));
    }
    if (control->client >= 0) {
        char text[REQUEST_MAX];
        ssize_t len = recv(control->client, text, sizeof text, 0);
        if (len > 0 && answer(control, text, (size_t)len))
            control->client_deadline_ns = now_ns + TDM_SECOND;
        else if (len >= 0 || errno != EAGAIN || now_ns > control->client_deadline_ns)
            drop_client(control);
    }
    control->next_poll_ns =
        now_ns + (control->client < 0 && !control->is_eager ? LISTENER_POLL_MS : CLIENT_POLL_MS) *
                     TDM_MILLISECOND;
}

void tdm_control_woke(struct tdm_control *control, bool readable, uint64_t now_ns)
{
    if (readable)
        control->next_poll_ns = 0;
    else if (control->client < 0)
        control->next_poll_ns = now_ns + LISTENER_POLL_MS * TDM_MILLISECOND;
}
