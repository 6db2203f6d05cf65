/* The files that the commands write. */
#ifndef OFG_CLI_OUTPUT_H
#define OFG_CLI_OUTPUT_H

#include "base/text.h"

/* Fails if `path` is the model, or anything but a regular file. */
ofg_status check_replaceable(const char *path, const char *model_path);

/* A build that runs meanwhile sees the old file or the new one. An unchanged file keeps its time,
 * so that make does not compile the model again. */
ofg_status replace_file(const char *path, const text *content);

bool file_has_content(const char *path, const text *content);

#endif
