#include "match/database.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A compiled database, for all who have the same patterns. */
struct tdm_shared_database {
    XXH128_hash_t hash; /* first, so that XXH128_cmp() can order them */
    hs_database_t *compiled;
    unsigned users;
};

static void *in_use;
static pthread_mutex_t in_use_lock = PTHREAD_MUTEX_INITIALIZER;

static hs_scratch_t *scratch;

static XXH128_hash_t hash_of(const struct tdm_patterns *patterns)
{
    hs_platform_info_t platform = {0};
    hs_populate_platform(&platform);
    const uint64_t settings[] = {platform.cpu_features, patterns->flags, !patterns->lengths};
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, hs_version(), strlen(hs_version()));
    XXH3_128bits_update(&state, settings, sizeof settings);
    for (unsigned i = 0; i < patterns->count; i++) {
        size_t len = patterns->lengths ? patterns->lengths[i] : strlen(patterns->texts[i]);
        XXH3_128bits_update(&state, &len, sizeof len);
        XXH3_128bits_update(&state, patterns->texts[i], len);
    }
    return XXH3_128bits_digest(&state);
}

static bool cache_path(char path[PATH_MAX], const char *folder, XXH128_hash_t hash)
{
    return folder && snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".hs", folder,
                              hash.high64, hash.low64) < PATH_MAX;
}

/* Hyperscan checks the file's version, platform and CRC. */
static hs_database_t *load(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    hs_database_t *compiled = NULL;
    struct stat about;
    void *bytes = fstat(file, &about) == 0
                      ? mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    if (bytes != MAP_FAILED) {
        if (hs_deserialize_database(bytes, (size_t)about.st_size, &compiled) == HS_SUCCESS)
            futimens(file, NULL); /* the cache is pruned by last use */
        else
            compiled = NULL;
        munmap(bytes, (size_t)about.st_size);
    }
    close(file);
    return compiled;
}

/* Failing costs only the time to compile it again. */
static void save(const char *path, const hs_database_t *compiled)
{
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    char *bytes;
    size_t len;
    if (hs_serialize_database(compiled, &bytes, &len) != HS_SUCCESS)
        return;
    int file = mkostemp(draft, O_CLOEXEC);
    if (file >= 0) {
        bool whole = write(file, bytes, len) == (ssize_t)len && fchmod(file, 0644) == 0;
        if (close(file) != 0 || !whole || rename(draft, path) != 0)
            unlink(draft);
    }
    free(bytes);
}

static bool compile(hs_database_t **compiled, const struct tdm_patterns *patterns,
                    struct tdm_error *error)
{
    unsigned *flags = calloc(patterns->count, 2 * sizeof *flags);
    if (!flags)
        return tdm_fail(error, "out of memory");
    unsigned *ids = flags + patterns->count;
    for (unsigned i = 0; i < patterns->count; i++) {
        flags[i] = patterns->flags;
        ids[i] = i;
    }
    hs_compile_error_t *problem = NULL;
    hs_error_t status =
        patterns->lengths
            ? hs_compile_lit_multi(patterns->texts, flags, ids, patterns->lengths, patterns->count,
                                   HS_MODE_BLOCK, NULL, compiled, &problem)
            : hs_compile_multi(patterns->texts, flags, ids, patterns->count, HS_MODE_BLOCK, NULL,
                               compiled, &problem);
    free(flags);
    if (status != HS_SUCCESS)
        tdm_fail(error, "Hyperscan: %s", problem ? problem->message : "unknown error");
    hs_free_compile_error(problem);
    return status == HS_SUCCESS;
}

/* The database in use that has the hash of `wanted`, with one more user. If there is none, that is
 * `wanted` itself once it is compiled, and NULL before. */
static struct tdm_shared_database *share(struct tdm_shared_database *wanted)
{
    pthread_mutex_lock(&in_use_lock);
    struct tdm_shared_database **node = wanted->compiled ? tsearch(wanted, &in_use, XXH128_cmp)
                                                         : tfind(wanted, &in_use, XXH128_cmp);
    struct tdm_shared_database *shared = node ? *node : NULL;
    if (shared)
        shared->users++;
    pthread_mutex_unlock(&in_use_lock);
    return shared;
}

static bool load_or_compile(struct tdm_shared_database *new, const struct tdm_patterns *patterns,
                            bool *from_cache, struct tdm_error *error)
{
    char path[PATH_MAX];
    bool cached = cache_path(path, patterns->cache, new->hash);
    new->compiled = cached ? load(path) : NULL;
    *from_cache = new->compiled != NULL;
    if (*from_cache)
        return true;
    if (!compile(&new->compiled, patterns, error))
        return false;
    if (cached)
        save(path, new->compiled);
    return true;
}

static void destroy(struct tdm_shared_database *shared)
{
    hs_free_database(shared->compiled);
    free(shared);
}

bool tdm_database_compile(struct tdm_database *database, const struct tdm_patterns *patterns,
                          struct tdm_error *error)
{
    *database = (struct tdm_database){.from_cache = true};
    struct tdm_shared_database *new = calloc(1, sizeof *new);
    if (!new)
        return tdm_fail(error, "out of memory");
    new->hash = hash_of(patterns);
    database->shared = share(new);
    if (!database->shared && load_or_compile(new, patterns, &database->from_cache, error)) {
        database->shared = share(new);
        if (!database->shared)
            tdm_fail(error, "out of memory");
    }
    if (database->shared != new)
        destroy(new);
    return database->shared != NULL;
}

void tdm_database_cleanup(struct tdm_database *database)
{
    struct tdm_shared_database *shared = database->shared;
    database->shared = NULL;
    pthread_mutex_lock(&in_use_lock);
    if (shared && --shared->users == 0) {
        tdelete(shared, &in_use, XXH128_cmp);
        destroy(shared);
    }
    pthread_mutex_unlock(&in_use_lock);
}

hs_error_t tdm_database_scan(struct tdm_database *database, const void *data, uint32_t len,
                             match_event_handler found, void *context)
{
    if (!database->fitted || !scratch) {
        hs_error_t status = hs_alloc_scratch(database->shared->compiled, &scratch);
        if (status != HS_SUCCESS)
            return status;
        database->fitted = true;
    }
    return hs_scan(database->shared->compiled, data, len, 0, scratch, found, context);
}
