"""Adds Tandem's hooks to the operator's Snort source tree, and takes them out again.

The hooks are only ever added lines, each ending in MARK, and the headers that those include. Each
place is found by the name of a function and of something in it, never by a line of Snort's.
"""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from appliance.core import files
from appliance.core.errors import BadInputError
from appliance.host import native

VERSIONS = ("2.9.20",)
MARK = b" /* Tandem */"


@dataclass(frozen=True)
class Hook:
    function: str
    place: Literal["above", "start", "end", "before", "after", "case"]
    """Above the function, at its start or end, before or after a line, or as a switch's case."""
    code: str
    name: str = ""
    """For before and after: a word on that line. The function's last such line is taken."""


_TABLE = '#include "tandem_hooks.h"'
_LISTS = '#include "tandem_lists.h"'
_SEARCH = "case TANDEM_SEARCH_METHOD: "
_METHOD = "#define TANDEM_SEARCH_METHOD 84"
_CONTENT = (
    "if (tandem_hooks->{0} && plen > 0)\n"
    "    return tandem_find_content(tandem_hooks->{0}, buf, blen, ptrn, plen);"
)

HOOKS = {
    "util.c": [
        Hook("DisplayBanner", "above", '#include "tandem_load.h"'),
        Hook(
            "DisplayBanner",
            "after",
            'LogMessage("           Using Tandem hooks version: " TANDEM_HOOKS_VERSION "\\n");',
            "zlib_ver",
        ),
    ],
    "decode.c": [
        Hook("DecodeIP", "above", _TABLE),
        Hook("DecodeIP", "before", "if (pkt != tandem_hooks->good_ip)", "ScIpChecksums"),
        Hook("DecodeUDP", "before", "if (pkt != tandem_hooks->good_transport)", "ScUdpChecksums"),
        Hook("DecodeTCP", "before", "if (pkt != tandem_hooks->good_transport)", "ScTcpChecksums"),
    ],
    "preprocessors/spp_session.c": [
        Hook("initializeSessionPreproc", "above", '#include "tandem_session.h"'),
        Hook("initializeSessionPreproc", "above", '#include "tandem_usage.h"'),
        Hook("initializeSessionPreproc", "start", "tandem_offer_ending(); tandem_offer_usage();"),
        Hook("sessionPacketProcessor", "before", "tandem_saw(scb);", "initializePacketPolicy"),
        Hook(
            "checkSessionControlBlock",
            "start",
            "void *known = tandem_session(sessionCache, p, key);\nif (known) return known;",
        ),
        Hook("checkSessionControlBlock", "before", "tandem_found(sessionCache, p, scb);", "return"),
        Hook("removeSession", "start", "tandem_freed(scb);"),
    ],
    "preprocessors/Session/session_common.h": [
        Hook(
            "_SessionControlBlock",
            "end",
            "struct _SessionControlBlock *tandem_next, **tandem_link; uint8_t tandem_wait;",
        ),
        Hook("_SessionControlBlock", "end", "uint32_t tandem_unlisted[6];"),
    ],
    "preprocessors/Stream6/stream_common.c": [
        Hook("MarkupPacketFlags", "above", _TABLE),
        Hook(
            "MarkupPacketFlags",
            "end",
            "if (tandem_hooks->resumed && (scb->ha_state.session_flags & SSNFLAG_MIDSTREAM))\n"
            "    p->packet_flags = (p->packet_flags | PKT_STREAM_EST) & ~PKT_STREAM_UNEST_UNI;",
        ),
    ],
    "preprocessors/Stream6/snort_stream_tcp.c": [
        Hook("SegmentAlloc", "before", "tandem_hooks->refusals++;", "NULL"),
        Hook(
            "FlushStream",
            "after",
            "tandem_hooks->fin_gaps += !ss->next && ss->seq + ss->size + 1 == toSeq;",
            "TF_MISSING_PKT",
        ),
        Hook(
            "ProcessTcpStream",
            "start",
            "tandem_hooks->refusals += !(p->packet_flags & PKT_IGNORE) &&\n"
            "    (TANDEM_OVER(rcv->seg_bytes_total, s5TcpPolicy->max_queued_bytes) ||\n"
            "     TANDEM_OVER(rcv->seg_count + 1, s5TcpPolicy->max_queued_segs));",
        ),
        Hook("ProcessTcpStream", "above", "#define TANDEM_OVER(n, most) ((most) && (n) > (most))"),
        Hook("_StreamTracker", "end", "StreamSegment *tandem_run_end, *tandem_unflushed;"),
        Hook("_StreamSegment", "above", _TABLE),
        Hook("_StreamSegment", "before", "struct tdm_kept_scan tandem_scan;", "tv"),
        Hook("StreamInitTcp", "above", '#include "tandem_places.h"'),
        Hook("StreamInitTcp", "start", "tandem_offer_places();"),
        Hook("SegmentFree", "above", '#include "tandem_pieces.h"\n#include "tandem_spares.h"'),
        Hook("SegmentFree", "start", "tandem_freeing(seg);"),
        Hook(
            "SegmentFree", "before", "if (!tandem_give_segment(seg, dropped))", "SnortPreprocFree"
        ),
        Hook(
            "SegmentAlloc", "before", "if (!(ss = tandem_take_segment(size)))", "SnortPreprocAlloc"
        ),
        Hook("AddStreamNode", "after", "tandem_queued(ss, p);", "StreamSeglistAddNode"),
        Hook("FlushStream", "start", "tandem_hooks->pieces.count = 0;"),
        Hook(
            "FlushStream",
            "after",
            "tandem_flushing(ss, flushbuf, bytes_to_copy);",
            "getSegmentFlushSize",
        ),
        Hook("purge_all", "above", '#include "tandem_segments.h"'),
        Hook("purge_all", "start", "tandem_drop_bookmarks(st);"),
        Hook("DupStreamNode", "start", "tandem_drop_bookmarks(st);"),
        Hook("StreamQueue", "before", "tandem_drop_bookmarks(st);", "dist_tail"),
        Hook("StreamSeglistDeleteNode", "start", "tandem_before_deleting(st, seg);"),
        Hook("StreamSeglistDeleteNodeTrim", "start", "tandem_before_trimming(st, seg);"),
        Hook("get_q_sequenced", "before", "tandem_resume_walk(st, &seg, &base);", "while"),
        Hook("get_q_sequenced", "before", "tandem_set_bookmarks(st, seg, base);", "buffered"),
        Hook(
            "flush_pdu_ips",
            "before",
            "if (avail && s5_paf_initialized(&trk->paf_state))\n"
            "    total = tandem_skip_parsed(trk, &seg, s5_paf_position(&trk->paf_state));",
            "while",
        ),
    ],
    "mstring.c": [
        Hook("mSearch", "above", '#include "tandem_content.h"'),
        Hook("mSearch", "start", _CONTENT.format("substring_find")),
        Hook("mSearchCI", "start", _CONTENT.format("substring_find_caseless")),
    ],
    "preprocessors/str_search.c": [
        Hook("tag_search", "end", "struct tdm_keywords *tandem_keywords;"),
        Hook("SearchInstanceNew", "above", '#include "tandem_keywords.h"'),
        Hook(
            "SearchInstanceNewEx",
            "before",
            "search->tandem_keywords = tandem_new_keywords(method);",
            "return",
        ),
        Hook("SearchInstanceFree", "start", "tandem_free_keywords(instance);"),
        Hook("SearchInstanceAdd", "start", "tandem_add_keyword(instance, pat, pat_len);"),
        Hook("SearchInstanceAddEx", "start", "tandem_add_keyword(instance, pat, pat_len);"),
        Hook("SearchInstancePrepPatterns", "start", "tandem_prepare_keywords(instance);"),
        Hook(
            "SearchInstanceFindString",
            "start",
            "if (tandem_is_worth_skipping(instance, str_len, confine))\n"
            "    return tandem_find_keywords(instance, str, str_len, Match);",
        ),
    ],
    "preprocessors/HttpInspect/server/hi_server.c": [
        Hook("SetGzipBuffers", "above", _TABLE),
        Hook("SetGzipBuffers", "after", "tandem_hooks->refusals += !bkt;", "mempool_alloc"),
    ],
    "fpcreate.c": [
        Hook("fpSetDetectSearchMethod", "above", f"{_TABLE}\n{_METHOD}"),
        Hook(
            "fpSetDetectSearchMethod",
            "start",
            'if (tandem_hooks->search_create && !strcasecmp(method, "hyperscan")) {\n'
            "    fp->search_method = TANDEM_SEARCH_METHOD;\n"
            "    fp->split_any_any = 1;\n"
            '    LogMessage("Detection:\\n   Search-Method = Hyperscan\\n");\n'
            "    return 0;\n"
            "}",
        ),
        Hook("free_detection_option_root", "above", _LISTS),
        Hook(
            "free_detection_option_root",
            "start",
            "if (existing_tree) tandem_free_lists(*existing_tree);",
        ),
        Hook(
            "fpFinishPortGroup",
            "after",
            "tandem_index_lists(sc, pg->pgNonContentTree);",
            "finalize_detection_option_tree",
        ),
    ],
    "fpdetect.c": [
        Hook("fpLogOther", "above", _TABLE),
        Hook(
            "fpLogOther",
            "start",
            "if (Active_PacketWasDropped() && !tandem_hooks->dropping_rule &&\n"
            "    (action == RULE_TYPE__DROP || action == RULE_TYPE__SDROP ||\n"
            "     action == RULE_TYPE__REJECT) &&\n"
            "    (otn->sigInfo.generator == 1 || otn->sigInfo.generator == 3))\n"
            "    tandem_hooks->dropping_rule = otn->sigInfo.id;",
        ),
        Hook("detection_option_tree_evaluate", "above", _LISTS),
        Hook(
            "detection_option_tree_evaluate",
            "start",
            "eval_data->tandem_turn = tandem_look_up(root, eval_data->p);",
        ),
        Hook(
            "detection_option_tree_evaluate",
            "after",
            "i = tandem_next_child(root, eval_data->tandem_turn, i);\n"
            "if (i == root->num_children) break;",
            "UpdateDoePtr",
        ),
        Hook("fpEvalHeaderTcp", "above", '#include "tandem_joining.h"'),
        Hook(
            "fpEvalHeaderTcp",
            "after",
            "#ifdef TARGET_BASED\n"
            "tandem_join(p, (PORT_GROUP *[]){dst, src, nsdst, nssrc, gen});\n"
            "#else\n"
            "tandem_join(p, (PORT_GROUP *[]){dst, src, NULL, NULL, gen});\n"
            "#endif",
            "InitMatchInfo",
        ),
        Hook(
            "fpEvalHeaderTcp",
            "before",
            "if (tandem_hooks->joint_end) tandem_hooks->joint_end();",
            "fpFinalSelectEvent",
        ),
    ],
    "detection-plugins/detection_options.c": [
        Hook(
            "detection_option_node_evaluate",
            "start",
            "if (node && eval_data && node->tandem_listed &&\n"
            "    node->tandem_turn < eval_data->tandem_turn) return 0;",
        ),
    ],
    "detection-plugins/detection_options.h": [
        Hook("_detection_option_tree_node", "end", "uint64_t tandem_turn; int tandem_listed;"),
        Hook("_detection_option_tree_root", "end", "struct tandem_lists *tandem_lists;"),
        Hook("_detection_option_eval_data", "end", "uint64_t tandem_turn;"),
    ],
    "sfutil/mpse.c": [
        Hook("mpseNew", "above", f"{_TABLE}\n{_METHOD}"),
        Hook(
            "mpseNew",
            "above",
            "struct tdm_search *tandem_search_in(void *method) { const MPSE *p = method;\n"
            "    return p && p->method == TANDEM_SEARCH_METHOD ? p->obj : NULL; }",
        ),
        Hook(
            "mpseNewWithSnortConfig",
            "case",
            _SEARCH + "p->obj = tandem_hooks->search_create(\n"
            "    (struct tdm_search_owner){userfree, optiontreefree, neg_list_free}); break;",
        ),
        Hook(
            "mpseFree", "case", _SEARCH + "tandem_hooks->search_destroy(p->obj); free(p); return;"
        ),
        Hook(
            "mpseAddPatternWithSnortConfig",
            "case",
            _SEARCH + "return tandem_hooks->search_add(p->obj, P, m, negative, ID);",
        ),
        Hook(
            "mpsePrepPatternsWithSnortConf",
            "case",
            _SEARCH + "return tandem_hooks->search_prepare(p->obj, sc, build_tree, neg_list_func);",
        ),
        Hook(
            "mpseSearch",
            "case",
            _SEARCH + "ret = tandem_hooks->search_run(p->obj, T, n, action, data);\n"
            "    PREPROC_PROFILE_END(mpsePerfStats); return ret;",
        ),
        Hook("mpseGetPatternCount", "case", _SEARCH + "return tandem_hooks->search_count(p->obj);"),
    ],
    "detection-plugins/sp_pcre.c": [
        Hook("PcreDuplicatePcreData", "above", '#include "tandem_pcre.h"'),
        Hook(
            "PcreDuplicatePcreData",
            "start",
            "pcre_dup->prefilter = ((PcreData *)src)->prefilter;",
        ),
        Hook(
            "SnortPcreParse",
            "before",
            "tandem_prefilter(pcre_data, re, compile_flags);",
            "pcre_study",
        ),
        Hook(
            "pcre_search",
            "before",
            "if (tandem_excludes(pcre_data, buf, len)) return 0;",
            "pcre_exec",
        ),
    ],
    "detection-plugins/sp_pcre.h": [
        Hook("_PcreData", "after", "struct tdm_prefilter *prefilter;", "search_offset"),
    ],
}
_HEADER_USERS = ("dynamic-plugins/sf_convert_dynamic.c",)


def _body(lines: list[bytes], function: str) -> tuple[int, int, int]:
    """The indexes of a definition's first line, its opening brace and its closing one."""
    head = re.compile(rb"[A-Za-z][\w \t*]*\b" + function.encode() + rb"\s*(\(|$)")
    for first in (index for index, line in enumerate(lines) if head.match(line)):
        opening = next(i for i in range(first, len(lines)) if re.search(rb"[{;]", lines[i]))
        if lines[opening].strip() == b"{":
            return (
                first,
                opening,
                next(i for i in range(opening, len(lines)) if lines[i][:1] == b"}"),
            )
    raise StopIteration


def _place(lines: list[bytes], hook: Hook) -> int:
    """The index of the line before which the hook goes. Raises StopIteration if there is none."""
    first, opening, closing = _body(lines, hook.function)
    if hook.place in ("above", "start", "end"):
        return {"above": first, "start": opening + 1, "end": closing}[hook.place]
    if hook.place == "case":
        switch = next(i for i in range(opening, closing) if re.match(rb"\s*switch\b", lines[i]))
        return next(i for i in range(switch, closing) if b"{" in lines[i]) + 1
    # Outside comments and strings.
    word = re.compile(rb'^(?!\s*(?:/?\*|//))(?:[^"]|"[^"]*")*\b' + hook.name.encode() + rb"\b")
    found = next(i for i in range(closing, opening, -1) if word.search(lines[i]))
    return found + (hook.place == "after")


def _without_hooks(path: Path) -> list[bytes]:
    lines = path.read_bytes().splitlines(keepends=True)
    return [line for line in lines if not line.rstrip().endswith(MARK)]


def _with_hooks(path: Path, hooks: list[Hook]) -> list[bytes]:
    lines = _without_hooks(path)
    ending = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    added: dict[int, list[bytes]] = {}
    for hook in hooks:
        indent = b"" if hook.place == "above" else b"    "
        try:
            added.setdefault(_place(lines, hook), []).extend(
                indent + line + MARK + ending for line in hook.code.encode().splitlines()
            )
        except StopIteration:
            raise BadInputError(
                f"{path}: {hook.function} is not as in Snort {' or '.join(VERSIONS)}, so nothing "
                "was changed. Use an unmodified tree"
            ) from None
    return [each for index, line in enumerate(lines) for each in (*added.get(index, ()), line)]


def _sources(tree: Path) -> Iterator[tuple[Path, list[Hook]]]:
    for name, hooks in HOOKS.items():
        if not (tree / "src" / name).is_file():
            raise BadInputError(f"{tree} has no src/{name}. Name the top of Snort's source tree")
        yield tree / "src" / name, hooks


def _write(tree: Path, contents: dict[Path, bytes]) -> list[Path]:
    """Leaves alone what is already right, so that make does too."""
    changed = [
        path for path, new in contents.items() if not path.exists() or path.read_bytes() != new
    ]
    for path in changed:
        with files.replacing(path) as draft:
            draft.write_bytes(contents[path])
            if path.exists():
                shutil.copymode(path, draft)
    # Snort's make does not follow headers.
    for path in (tree / "src" / name for name in (*HOOKS, *_HEADER_USERS)):
        if changed and path.exists():
            path.touch()
    return changed


def _headers() -> list[Path]:
    return sorted(native.path("snort/glue").glob("*.h"))


def add(tree: Path) -> list[Path]:
    """Returns the files that changed. Changes none unless every place is found."""
    sources = list(_sources(tree))
    named = tree / "VERSION"
    version = named.read_text(errors="replace").strip()[:20] if named.is_file() else "unknown"
    if version not in VERSIONS:
        raise BadInputError(
            f"{tree}: Snort's version is {version}, and the hooks fit {' and '.join(VERSIONS)}. "
            "Use that, or run this Snort without them"
        )
    contents = {tree / "src" / header.name: header.read_bytes() for header in _headers()}
    return _write(
        tree, contents | {path: b"".join(_with_hooks(path, hooks)) for path, hooks in sources}
    )


def remove(tree: Path) -> list[Path]:
    """Returns the files that changed or went."""
    changed = _write(
        tree, {path: b"".join(_without_hooks(path)) for path, _ in list(_sources(tree))}
    )
    headers = [path for each in _headers() if (path := tree / "src" / each.name).exists()]
    for path in headers:
        path.unlink()
    return changed + headers
