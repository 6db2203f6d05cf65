/* Paths and files that last as long as one test. */
#ifndef FAULTS_FILES_H
#define FAULTS_FILES_H

const char *path_in(const char *directory, const char *name);

/* Returns its path. It may be run. */
const char *new_file(const char *directory, const char *name, const char *content);

int count_entries(const char *directory);

/* The path of the directory's one entry. */
const char *only_entry(const char *directory);

#endif
