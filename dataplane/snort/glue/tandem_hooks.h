/* SPDX-License-Identifier: GPL-2.0-only */
/* All that a Snort with Tandem's hooks and Tandem's module know of each other.
 *
 * Snort looks the table up by name when it starts. A change to it needs a new version. Versions 2
 * to 5 only added members at the end, so the module offers its one table under all five names. */
#ifndef TANDEM_HOOKS_H
#define TANDEM_HOOKS_H

#include <stddef.h>
#include <stdint.h>

#define TANDEM_HOOKS_VERSION "5"
#define TANDEM_HOOKS_SYMBOL "tdm_snort_hooks_5"

struct _SnortConfig; /* NOLINT(bugprone-reserved-identifier): Snort's name */
struct tdm_search;
struct tdm_prefilter;
struct tdm_prefix_index;
struct tdm_keywords;

typedef int tdm_build_tree_fn(struct _SnortConfig *config, void *pattern, void **tree);
typedef int tdm_negate_fn(void *pattern, void **list);
typedef int tdm_found_fn(void *pattern, void *tree, int index, void *context, void *negated);
typedef const uint8_t *tdm_substring_fn(const uint8_t *data, size_t len, const uint8_t *pattern,
                                        size_t pattern_len);

enum { TANDEM_FROM_CLIENT = 1, TANDEM_FROM_SERVER = 2, TANDEM_FROM_EITHER = 3 };
enum { TANDEM_JOINED_MAX = 5 }; /* groups of rules that one packet meets */
/* Whose packets a tree of rules can match. */
typedef unsigned tdm_senders_fn(void *tree);

/* How Snort frees what it has given to a search. */
struct tdm_search_owner {
    void (*free_pattern)(void *pattern);
    void (*free_tree)(void **tree);
    void (*free_negated)(void **list);
};

enum { TANDEM_KEPT_HITS = 8, TANDEM_PIECES_MAX = 64 };

/* What a joint search found in a segment's payload. */
struct tdm_kept_scan {
    uint32_t joint; /* its serial number, or 0 */
    uint32_t count;
    struct tdm_kept_hit {
        uint16_t end, literal;
    } hits[TANDEM_KEPT_HITS];
};

/* A segment's payload, and a place that probably holds the same bytes. */
struct tdm_piece {
    const uint8_t *copy, *payload;
    uint32_t len;
    struct tdm_kept_scan *scan;
};

/* No piece outlives its segment. */
struct tdm_pieces {
    struct tdm_piece queued; /* the latest packet that was */
    unsigned count;
    struct tdm_piece flushed[TANDEM_PIECES_MAX]; /* of the latest reassembled buffer, in order */
};

/* Only for prefetching, so any may be NULL or out of date. */
struct tdm_session_places {
    const void *trackers, *lines[4];
};

/* The two ends of a TCP connection, in either order. */
struct tdm_snort_ends {
    const uint8_t *address[2];
    uint16_t port[2];
    uint16_t vlan; /* the innermost */
    uint16_t address_space;
    int ipv6;
};

struct tdm_snort_usage {
    struct tdm_snort_pool {
        uint64_t used, limit; /* bytes */
    } tcp_sessions, udp_sessions, segments, gzip;
    uint64_t sessions_pruned, fragment_faults, gaps, events_lost;
};

struct tdm_snort_hooks {
    /* Headers in the frame that is being inspected, or NULL. Snort compares them with the header
     * that it is at, so nothing here can apply to a tunnelled or reassembled packet. */
    const uint8_t *good_ip;        /* its checksum is right */
    const uint8_t *good_transport; /* likewise */
    const uint8_t *flow_transport; /* its packet has a flow ID */
    void *session;                 /* that flow's, if known */

    void (*session_found)(void *session);
    void (*session_freed)(void *session);
    /* Set by Snort. Deletes a session if its own timeout has passed, and says whether it did. */
    int (*session_release)(void *session, uint64_t seconds);

    /* These return 0 for success, as Snort's own search methods do. */
    struct tdm_search *(*search_create)(struct tdm_search_owner owner);
    int (*search_add)(struct tdm_search *search, const uint8_t *bytes, int len, int negated,
                      void *pattern);
    int (*search_prepare)(struct tdm_search *search, struct _SnortConfig *config,
                          tdm_build_tree_fn *build_tree, tdm_negate_fn *negate);
    int (*search_run)(struct tdm_search *search, const uint8_t *data, int len, tdm_found_fn *found,
                      void *context);
    int (*search_count)(const struct tdm_search *search);
    void (*search_destroy)(struct tdm_search *search);

    /* `flags` holds some of the letters i, m, s and x. NULL if there is to be no prefilter. */
    struct tdm_prefilter *(*prefilter_for)(const char *expression, const char *flags);
    int (*prefilter_excludes)(struct tdm_prefilter *prefilter, const char *data, int len);

    /* As in tandem/prefix_index.h. */
    struct tdm_prefix_index *(*index_create)(void);
    int (*index_add)(struct tdm_prefix_index *index, const uint8_t address[16], unsigned len,
                     uint32_t value);
    void (*index_seal)(struct tdm_prefix_index *index);
    unsigned (*index_find)(const struct tdm_prefix_index *index, const uint8_t address[16],
                           void (*found)(void *context, uint32_t value), void *context);
    void (*index_destroy)(struct tdm_prefix_index *index);
    uint64_t list_lookups; /* counted by Snort */

    /* Set by Snort. Inspects what is queued in a session, and deletes it. 0 if there is none. */
    int (*session_delete)(const struct tdm_snort_ends *ends);
    /* Set by Snort. Whether a session has seen more than its client's SYN. */
    int (*session_is_answered)(const struct tdm_snort_ends *ends);
    /* Set by Snort, and called after each frame. `closed` is the front end's view of it. */
    void (*frame_done)(int closed);
    /* Set by Snort. Deletes a few sessions that are over, and says how many. */
    unsigned (*sessions_sweep)(uint64_t seconds);
    /* Set by Snort. */
    void (*read_usage)(struct tdm_snort_usage *usage);
    uint64_t refusals; /* counted by Snort: segments and bodies that it had no room for */
    uint64_t fin_gaps; /* likewise: gaps of its own count that were only the place of a FIN */
    /* The frame's connection is established, though Snort may have seen only one end of it. */
    int resumed;

    /* Version 4 begins here. As in match/substring.h. */
    tdm_substring_fn *substring_find, *substring_find_caseless;
    /* As in keywords.h. */
    struct tdm_keywords *(*keywords_create)(void);
    void (*keywords_add)(struct tdm_keywords *keywords, const uint8_t *bytes, unsigned len);
    void (*keywords_prepare)(struct tdm_keywords *keywords);
    int (*keywords_skip)(struct tdm_keywords *keywords, const uint8_t *data, int len);
    void (*keywords_destroy)(struct tdm_keywords *keywords);
    /* As in joint_search.h. */
    void (*joint_begin)(struct tdm_search *const *searches, unsigned count, unsigned sender,
                        tdm_senders_fn *senders_of, const struct tdm_pieces *pieces);
    void (*joint_end)(void);
    struct tdm_pieces pieces; /* kept by Snort */
    /* Set by Snort. */
    void (*places_of)(const void *session, struct tdm_session_places *places);
    uint32_t session_size, trackers_size;
    int prefetches;         /* the module wants `places_of` */
    int keeps_spares;       /* of segments; it must not change once there are any */
    int uses_bookmarks;     /* in the lists of segments */
    int remembers_unlisted; /* a session keeps the indexes that do not hold its addresses */
    uint32_t indexes_built; /* counted by Snort */

    /* Version 5 begins here. Set by Snort, if it is 0: the SID of a rule that drops the frame. */
    uint32_t dropping_rule;
};

/* In Snort: never NULL, and all zeros without Tandem's module. */
extern struct tdm_snort_hooks *tandem_hooks;

#endif
