/* SPDX-License-Identifier: GPL-2.0-only */
/* The sticky buffer `tandem.url`: an HTTP request's host and target, as `host/path?query`. Suricata
 * has each by itself, and a dataset of URLs must be asked about both at once. */
#include "adapter.h"

#include "app-layer-htp.h"
#include "detect-engine-buffer.h"
#include "detect-engine-helper.h"
#include "detect-engine-mpm.h"
#include "detect-engine-prefilter.h"
#include "detect-engine.h"
#include "detect-parse.h"
#include "rust.h"

static const char keyword[] = "tandem.url";
static int buffer_id, http2_scratch_id;

struct text {
    const uint8_t *bytes;
    uint32_t len;
};

/* Without its port and its last dots. */
static struct text bare_host(struct text host)
{
    uint32_t end = host.len;
    while (end && isdigit(host.bytes[end - 1]))
        end--;
    if (end && host.bytes[end - 1] == ':')
        host.len = end - 1;
    while (host.len && host.bytes[host.len - 1] == '.')
        host.len--;
    return host;
}

/* Without its fragment, and without the scheme and authority that a proxy is sent. */
static struct text bare_target(struct text target)
{
    const uint8_t *start = target.bytes, *end = memchr(start, '#', target.len);
    end = end ? end : start + target.len;
    if (start < end && *start != '/') {
        const uint8_t *scheme_end = memmem(start, (size_t)(end - start), "://", 3);
        start = scheme_end ? scheme_end + 3 : start;
        while (start < end && *start != '/' && *start != '?')
            start++;
    }
    return (struct text){start, (uint32_t)(end - start)};
}

static InspectionBuffer *fill(DetectEngineThreadCtx *thread,
                              const DetectEngineTransforms *transforms, int list, struct text host,
                              struct text target)
{
    InspectionBuffer *buffer = InspectionBufferGet(thread, list);
    if (buffer->initialized)
        return buffer;
    host = bare_host(host);
    target = bare_target(target);
    uint8_t *url = SCInspectionBufferCheckAndExpand(buffer, host.len + 1 + target.len);
    if (!url)
        return NULL;
    uint32_t len = 0;
    for (; len < host.len; len++)
        url[len] = u8_tolower(host.bytes[len]);
    if (!target.len || target.bytes[0] != '/')
        url[len++] = '/';
    memcpy(url + len, target.bytes, target.len);
    len += target.len;
    InspectionBufferSetupAndApplyTransforms(thread, list, buffer, url, len, transforms);
    return buffer;
}

static InspectionBuffer *of_http1(DetectEngineThreadCtx *thread,
                                  const DetectEngineTransforms *transforms, Flow *flow,
                                  uint8_t direction, void *request, int list)
{
    (void)flow, (void)direction;
    const bstr *host = htp_tx_request_hostname(request), *target = htp_tx_request_uri(request);
    if (!host || !target || htp_tx_request_method_number(request) == HTP_METHOD_CONNECT)
        return NULL;
    return fill(thread, transforms, list, (struct text){bstr_ptr(host), (uint32_t)bstr_len(host)},
                (struct text){bstr_ptr(target), (uint32_t)bstr_len(target)});
}

static InspectionBuffer *of_http2(DetectEngineThreadCtx *thread,
                                  const DetectEngineTransforms *transforms, Flow *flow,
                                  uint8_t direction, void *request, int list)
{
    (void)flow, (void)direction;
    struct text host, target;
    void *scratch = DetectThreadCtxGetGlobalKeywordThreadCtx(thread, http2_scratch_id);
    if (!scratch || SCHttp2TxGetHostNorm(request, &host.bytes, &host.len, scratch) != 1 ||
        SCHttp2TxGetUri(request, &target.bytes, &target.len) != 1)
        return NULL;
    return fill(thread, transforms, list, host, target);
}

static int setup(DetectEngineCtx *engine, Signature *rule, const char *unused)
{
    (void)unused;
    if (SCDetectBufferSetActiveList(engine, rule, buffer_id) < 0)
        return -1;
    return SCDetectSignatureSetAppProto(rule, ALPROTO_HTTP) < 0 ? -1 : 0;
}

static void register_protocol(AppProto protocol, int progress, InspectionBufferGetDataPtr get)
{
    DetectAppLayerInspectEngineRegister(keyword, protocol, SIG_FLAG_TOSERVER, progress,
                                        DetectEngineInspectBufferGeneric, get);
    DetectAppLayerMpmRegister(keyword, SIG_FLAG_TOSERVER, 2, PrefilterGenericMpmRegister, get,
                              protocol, progress);
}

static void register_keyword(void)
{
    SCDetectHelperKeywordRegister(
        &(SCSigTableAppLiteElmt){.name = keyword,
                                 .desc = "sticky buffer to match a request's host and target",
                                 .flags = SIGMATCH_NOOPT | SIGMATCH_INFO_STICKY_BUFFER,
                                 .Setup = setup});
    register_protocol(ALPROTO_HTTP1, HTP_REQUEST_PROGRESS_HEADERS, of_http1);
    register_protocol(ALPROTO_HTTP2, HTTP2StateOpen, of_http2);
    buffer_id = DetectBufferTypeGetByName(keyword);
    http2_scratch_id = DetectRegisterThreadCtxGlobalFuncs(keyword, SCHttp2ThreadBufDataInit, NULL,
                                                          SCHttp2ThreadBufDataFree);
}

bool tdm_suricata_url_buffer_register(void)
{
    return SCSigTablePreRegister(register_keyword) == 0;
}
