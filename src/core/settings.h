/* A context's settings. Each plan keeps a copy of them as they were when it was made. */
#ifndef OFG_CORE_SETTINGS_H
#define OFG_CORE_SETTINGS_H

#include <stdbool.h>

#include "offgrad/status.h"

enum { SETTING_BYTES = 1024, MAX_GPUS = 64, MAX_THREADS = 1024 };

typedef enum backend_choice { BACKEND_AUTO, BACKEND_CPU, BACKEND_CUDA } backend_choice;

typedef struct settings {
  backend_choice backend;
  int gpu;
  int threads;
  int shared_memory; /* 0 for all that the card has */
  bool verify;
  char cache_dir[SETTING_BYTES]; /* empty if the user has no cache directory */
  char cc[SETTING_BYTES];
} settings;

/* The defaults, then what the environment says. */
ofg_status settings_init(settings *all);

/* A failure changes nothing. */
ofg_status settings_set(settings *all, const char *key, const char *value);

#endif
