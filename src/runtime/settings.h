/* A context's settings. Each plan keeps a copy of them as they were when it was made. */
#ifndef OFG_RUNTIME_SETTINGS_H
#define OFG_RUNTIME_SETTINGS_H

#include <stdbool.h>

#include "offgrad/status.h"

enum { SETTING_BYTES = 1024, MAX_GPUS = 64, MAX_THREADS = 1024 };

typedef enum backend_choice {
  BACKEND_AUTO,
  BACKEND_CPU,
  BACKEND_CUDA,
  BACKEND_ANY_GPU,
  BACKEND_ALL_GPUS
} backend_choice;

typedef enum in_place_choice { IN_PLACE_NEVER, IN_PLACE_ALWAYS, IN_PLACE_AUTO } in_place_choice;

typedef enum gradient_choice { GRADIENT_AUTO, GRADIENT_FORWARD, GRADIENT_ADJOINT } gradient_choice;

typedef struct settings {
  backend_choice backend;
  int gpu;
  bool names_gpu; /* cuda:N, and not plain cuda */
  int local_rank;
  int threads;
  int shared_memory;     /* 0 for all that the card has */
  int64_t memory_budget; /* 0 for none */
  in_place_choice in_place;
  gradient_choice ode_gradient;
  int gp_neighbours; /* 0 for exact GPs in terms */
  bool verify;
  bool tighten;
  bool profile;
  bool dump;
  const char *cache_dir; /* empty if the user has no cache directory */
  const char *cc;
  struct kept_path *paths; /* all that those two have been, since copies point to them */
} settings;

/* The defaults, then what the environment says. */
ofg_status settings_init(settings *all);

/* For the original alone, after its last copy. */
void settings_free(settings *all);

/* A failure changes nothing. */
ofg_status settings_set(settings *all, const char *key, const char *value);

#endif
