/* A series of files, FOLDER/PREFIX-NUMBER.SUFFIX, of which only the newest are kept. Numbers go on
 * from those that the folder already has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct tdm_rotation {
    const char *folder, *prefix, *suffix;
    uint64_t file_bytes;
    unsigned files;
    const void *preamble; /* of each file */
    size_t preamble_len;

    FILE *file;
    uint64_t size;
    uint64_t opened, errors;
};

/* Writes a record, which is never split between files. False if that failed. */
bool tdm_rotation_write(struct tdm_rotation *rotation, const void *record, size_t len);
void tdm_rotation_flush(struct tdm_rotation *rotation);
void tdm_rotation_close(struct tdm_rotation *rotation);
